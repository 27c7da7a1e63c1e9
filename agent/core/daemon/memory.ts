import { setFlagsFromString } from "node:v8";
import type { TextFile } from "../text/yaml-tree.ts";

// V8's defaults trade tens of megabytes for throughput, of which a daemon that mostly waits needs none.
const FLAGS = ["--semi-space-growth-factor=1", "--optimize-for-size", "--no-turbofan", "--no-maglev"];
const LARGE_FILES = 32 * 1024;

/** Call it once the start is over: after a change of flags, Node must compile its built-in modules from source. */
export function keepMemoryLow(): void {
  for (const flag of FLAGS) setFlagsFromString(flag);
}

/**
 * Listing a large cluster makes garbage so fast that V8 would grow its heap by hundreds of megabytes.
 * With this, it collects whenever the heap has grown by `percent`: a smaller one saves memory, and costs time.
 */
export function growHeapSlowly(percent: number): void {
  for (const flag of ["--semi-space-growth-factor=1", `--heap-growing-percent=${percent}`]) setFlagsFromString(flag);
}

/** With V8's defaults, parsing a large config peaks past the chart's memory limit. A slower start is the lesser cost. */
export function keepMemoryLowIfLarge(files: readonly TextFile[]): void {
  if (files.reduce((length, { text }) => length + text.length, 0) > LARGE_FILES) keepMemoryLow();
}
