// Records what a release shows and stores, as root: npx tsx test/promises/record.ts COMMIT RELEASE/dist/hwlabel.js
// First make its folder in test/fixtures. For more than its plugin's files, also write its config there, and add it to RELEASES.
import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { startControlPlane } from "../support/control-plane/control-plane.ts";
import { observe, RELEASES } from "./observe.ts";
import { recordPlugin } from "./record-plugin.ts";

const [commit, path] = process.argv.slice(2);
const program = resolve(path);
const release = RELEASES[commit];
const dir = release?.dir ?? join(import.meta.dirname, `../fixtures/released-${commit}`);
const save = (name: string, data: object) => writeFileSync(join(dir, name), `${JSON.stringify(data, null, 2)}\n`);

const cluster = await startControlPlane();
try {
  if (release) save("observed.json", await observe(cluster, release, program));
  if (!release || release.commands.includes("plugin"))
    for (const api of ["device-plugin", "dra"] as const) save(`${api}.json`, await recordPlugin(cluster, program, api));
} finally {
  await cluster.stop();
}
