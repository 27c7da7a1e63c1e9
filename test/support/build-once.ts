import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { bundle } from "../../scripts/esbuild.ts";

/** Each run tests a bundle of its own, kept where the native modules resolve. */
export default async function buildOnce() {
  const cache = join(import.meta.dirname, "../../node_modules/.cache");
  mkdirSync(cache, { recursive: true });
  const dist = mkdtempSync(join(cache, "hwlabel-dist-"));
  await bundle(dist, { sourceMaps: false });
  process.env.TEST_DIST = dist;
  return () => rmSync(dist, { recursive: true, force: true });
}
