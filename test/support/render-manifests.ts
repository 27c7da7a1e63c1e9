import { writeFileSync } from "node:fs";
import { installFile } from "../manifests/helm.ts";
import { renderInstallFile } from "../manifests/install-file.ts";

writeFileSync(installFile, await renderInstallFile());
