// Records what a release shows and stores, as root: npx tsx test/promises/record.ts COMMIT RELEASE/dist/hwlabel.js
// First write the release's config, and add the release to RELEASES.
import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { startControlPlane } from "../support/control-plane/control-plane.ts";
import { observe, RELEASES } from "./observe.ts";
import { recordPlugin } from "./record-plugin.ts";

const [release, program] = [RELEASES[process.argv[2]], resolve(process.argv[3])];
const save = (name: string, data: object) =>
  writeFileSync(join(release.dir, name), `${JSON.stringify(data, null, 2)}\n`);

const cluster = await startControlPlane();
try {
  save("observed.json", await observe(cluster, release, program));
  if (release.commands.includes("plugin"))
    for (const api of ["device-plugin", "dra"] as const) save(`${api}.json`, await recordPlugin(cluster, program, api));
} finally {
  await cluster.stop();
}
