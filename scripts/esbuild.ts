import { mkdirSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { build, transform } from "esbuild";
import { billOfMaterials, bundledPackages, thirdPartyNotices } from "./third-party.ts";

const root = join(import.meta.dirname, "..");
const agent = join(root, "agent");

/** Writes the executable, its lazily loaded chunks, and what it owes to others. Only the native modules stay outside. */
export async function bundle(outdir: string, { sourceMaps = true } = {}): Promise<void> {
  const { outputFiles, metafile } = await build({
    absWorkingDir: root,
    entryPoints: { hwlabel: join(agent, "main.ts"), "libusb-child": join(agent, "core/devices/libusb-child.ts") },
    outdir,
    write: false,
    metafile: true,
    // The second pass below reads an inline map, and carries it on.
    sourcemap: sourceMaps && "inline",
    bundle: true,
    splitting: true,
    minify: true,
    format: "esm",
    platform: "node",
    target: "node20",
    external: ["koffi", "usb"],
    logLevel: "warning",
  });

  // esbuild splits only ES modules, but Node starts sooner and smaller without its ES module loader.
  mkdirSync(outdir, { recursive: true });
  for (const { path, text } of outputFiles) {
    const { code, map } = await transform(text, {
      sourcemap: sourceMaps && "external",
      format: "cjs",
      target: "node20",
      minify: true,
      supported: { "dynamic-import": false },
      define: { "import.meta.url": "importMetaUrl", "import.meta.dirname": "__dirname" },
      banner: text.includes("import.meta.url")
        ? 'const importMetaUrl=require("node:url").pathToFileURL(__filename).href;'
        : "",
    });
    if (map) writeFileSync(`${path}.map`, map);
    const mapLink = map && `//# sourceMappingURL=${basename(path)}.map\n`;
    writeFileSync(path, code + mapLink, { mode: basename(path) === "hwlabel.js" ? 0o755 : 0o644 });
  }
  writeFileSync(join(outdir, "package.json"), '{"type":"commonjs"}\n');

  const packages = bundledPackages(metafile, root);
  writeFileSync(join(outdir, "THIRD-PARTY-NOTICES.txt"), thirdPartyNotices(packages));
  writeFileSync(join(outdir, "sbom.cdx.json"), `${JSON.stringify(billOfMaterials(packages, root), null, 2)}\n`);
}
