import { chmodSync, existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";

const agent = join(import.meta.dirname, "..");

/** Writes the executable and its lazily loaded chunks. Only the native modules stay outside. */
export async function bundle(outdir: string): Promise<void> {
  const child = join(agent, "devices/libusb-child.ts");
  await build({
    entryPoints: { hwlabel: join(agent, "main.ts"), ...(existsSync(child) ? { "libusb-child": child } : {}) },
    outdir,
    bundle: true,
    splitting: true,
    minify: true,
    format: "esm",
    platform: "node",
    target: "node20",
    external: ["koffi", "usb"],
    banner: { js: 'import{createRequire as __r}from"node:module";const require=__r(import.meta.url);' },
    logLevel: "warning",
  });
  writeFileSync(join(outdir, "package.json"), '{"type":"module"}\n');
  chmodSync(join(outdir, "hwlabel.js"), 0o755);
}
