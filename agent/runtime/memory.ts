import { getHeapSpaceStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

// V8's defaults trade tens of megabytes for throughput, of which an agent that mostly waits needs none.
const FLAGS = [
  "--semi-space-growth-factor=1",
  "--optimize-for-size",
  "--compact-on-every-full-gc",
  "--no-turbofan",
  "--no-maglev",
];
const MOST_GARBAGE_BYTES = 1024 * 1024;

/**
 * Call it once the start is over, as Node's precompiled modules fit only the flags that it started with. It gives a
 * function to call between passes: left to itself, V8 lets the old generation double before it collects.
 */
export function keepMemoryLow(): () => void {
  for (const flag of FLAGS) setFlagsFromString(flag);
  let collect: (() => void) | undefined;
  let least = Number.POSITIVE_INFINITY;
  return () => {
    const used = oldGenerationBytes();
    least = Math.min(least, used);
    if (used - least < MOST_GARBAGE_BYTES) return;
    if (!collect) setFlagsFromString("--expose-gc");
    collect ??= runInNewContext("gc") as () => void;
    collect();
    least = oldGenerationBytes();
  };
}

function oldGenerationBytes(): number {
  return getHeapSpaceStatistics().find((space) => space.space_name === "old_space")?.space_used_size ?? 0;
}
