import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { generatedFiles } from "../config/generated.ts";
import { projectRoot } from "../docs/pages.ts";
import { generatedPages } from "../docs/tables.ts";
import { installFile } from "../manifests/helm.ts";
import { renderInstallFile } from "../manifests/install-file.ts";

for (const [path, text] of generatedFiles()) writeFileSync(path, text);
writeFileSync(installFile, await renderInstallFile());
for (const [page, text] of await generatedPages()) writeFileSync(join(projectRoot, page), text);
