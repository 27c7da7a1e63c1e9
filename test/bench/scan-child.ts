import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { loadConfig } from "../../agent/core/config/config.ts";
import { keepMemoryLow } from "../../agent/core/daemon/memory.ts";
import { Scanner } from "../../agent/core/devices/scanner.ts";
import { Sysfs } from "../../agent/core/devices/sysfs.ts";
import { labelDevices } from "../../agent/core/labels/device-labels.ts";
import { median } from "./figure.ts";

keepMemoryLow();
const [sysfsRoot, count] = process.argv.slice(2);
const config = await loadConfig({ flags: { sysfsRoot }, env: {}, platform: "linux" });
const machine = { platform: "linux", execPath: "", distDir: "" };

// The baseline reads every file, folder and link that a scan finds, and does nothing with them.
const reads: (() => unknown)[] = [];
class Recording extends Sysfs {
  note<T>(found: T, read: (path: string) => unknown, relative: string) {
    const path = this.path(relative);
    if (found !== undefined) reads.push(() => read(path));
    return found;
  }
  override list = (path: string) => this.note(super.list(path), readdirSync, path);
  override linkName = (path: string) => this.note(super.linkName(path), readlinkSync, path);
  override attribute = (path: string) => this.note(super.attribute(path), readText, path);
  override slowContents = async (folder: string, name: string) =>
    this.note(await super.slowContents(folder, name), readText, `${folder}/${name}`);
}
const readText = (path: string) => readFileSync(path, "utf8");
await new Scanner(machine, (root) => new Recording(root)).scan(config.scan);

const scanner = new Scanner(machine);
async function timeScan(changed?: ReadonlySet<string>) {
  const began = performance.now();
  const { devices, labels } = labelDevices(await scanner.scan(config.scan, changed), config.labelling);
  if (devices.size !== Number(count) || !labels.has("hwlabel/zigbee")) throw new Error("the scan missed devices");
  return performance.now() - began;
}

const samples = { scan: [] as number[], event: [] as number[], read: [] as number[] };
for (let round = 0; round < 30; round++) {
  samples.scan.push(await timeScan());
  const began = performance.now();
  for (const read of reads) read();
  samples.read.push(performance.now() - began);
  samples.event.push(await timeScan(new Set(["1-1.1"])));
}
console.log(
  JSON.stringify({ scanMs: median(samples.scan), eventMs: median(samples.event), readMs: median(samples.read) }),
);
