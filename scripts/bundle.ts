import { rmSync } from "node:fs";
import { join } from "node:path";
import { bundle } from "./esbuild.ts";

const dist = join(import.meta.dirname, "../dist");
rmSync(dist, { recursive: true, force: true });
await bundle(dist);
