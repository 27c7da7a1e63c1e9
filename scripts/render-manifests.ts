import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { projectRoot } from "../test/docs/pages.ts";
import { installFile } from "../test/manifests/helm.ts";
import { generatedPages } from "./doc-tables.ts";
import { renderInstallFile } from "./install-file.ts";
import { generatedFiles } from "./json-schemas.ts";

for (const [path, text] of generatedFiles()) writeFileSync(path, text);
writeFileSync(installFile, await renderInstallFile());
for (const [page, text] of await generatedPages()) writeFileSync(join(projectRoot, page), text);
