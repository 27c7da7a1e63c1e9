import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { build } from "esbuild";
import { FakeSysfs } from "../support/sysfs.ts";
import { type Figure, ratioFigure } from "./figure.ts";
import { withCluster } from "./subject.ts";

const IDS = ["10c4:ea60", "0403:6001", "1cf1:0030", "046d:c52b", "051d:0002"];

/** Half USB devices with strings and a driver, half PCI functions; timed in a process set up like the agent's. */
async function measureScan(dir: string): Promise<Figure[]> {
  const outfile = join(dir, "scan-child.mjs");
  const banner = { js: 'const require = process.getBuiltinModule("node:module").createRequire(import.meta.url);' };
  await build({
    entryPoints: [join(import.meta.dirname, "scan-child.ts")],
    outfile,
    bundle: true,
    platform: "node",
    format: "esm",
    banner,
  });
  const [small, large] = [100, 1000].map((count) => {
    const sysfs = new FakeSysfs(join(dir, `sys-${count}`));
    for (let n = 0; n < count / 2; n++) {
      const strings = {
        manufacturer: "Maker",
        product: n % 2 ? "Sonoff Zigbee 3.0 USB Dongle Plus" : "Bridge",
        serial: `S${n}`,
      };
      sysfs.plugUsb(`${1 + (n >> 6)}-${1 + ((n >> 3) % 8)}.${1 + (n % 8)}`, {
        id: IDS[n % IDS.length],
        driver: "cp210x",
        ...strings,
      });
      sysfs.plugPci(`0000:${(n >> 3).toString(16).padStart(2, "0")}:00.${n % 8}`, {
        id: `8086:${1000 + (n % 20)}`,
        class: n % 2 ? "02" : "03",
        driver: "i40e",
      });
    }
    return JSON.parse(execFileSync(process.execPath, [outfile, sysfs.root, String(count)], { encoding: "utf8" }));
  });
  return [
    ratioFigure("full scan, 100 devices", "ms", small.scanMs, small.readMs, 3),
    ratioFigure("full scan, 1,000 devices", "ms", large.scanMs, large.readMs, 3),
    ratioFigure("1,000 devices against 100", "ms", large.scanMs, small.scanMs, 12),
    ratioFigure("scan at one stick's event, 1,000 devices; a full scan", "ms", large.eventMs, large.scanMs),
  ];
}

export default withCluster((cluster) => measureScan(cluster.dir));
