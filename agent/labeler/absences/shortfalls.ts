import type { Config } from "../../core/config/config.ts";
import type { Expectation } from "../../core/config/expect.ts";
import { countNames, type Snapshot } from "../../core/daemon/snapshot.ts";
import type { NodeMetadata } from "../../core/kube/types.ts";
import { missingKey } from "../../core/labels/hwlabel.ts";
import { advanceGrace, type GraceTimer, type GraceTiming, nextRelease, releasedLevel } from "../plan/grace.ts";

export interface Shortfall {
  readonly name: string;
  readonly expected: number;
  readonly missing: number;
}

/** For each name that this Node is expected to have; `missing` is 0 where it has enough. */
export type Shortfalls = ReadonlyMap<string, Shortfall & { readonly timer: GraceTimer }>;

export interface ShortfallPlan {
  readonly shortfalls: Shortfalls;
  /** The shortfalls that need an Event: those that have grown, and those that have ended because devices came back. */
  readonly changed: readonly Shortfall[];
  readonly dueAt: number | undefined;
}

/** A shortfall grows only once complete scans have shown it for a whole grace, and shrinks at once. */
export function planShortfalls(
  /** Undefined at the start, when the Node's own labels say what an earlier agent had found. */
  before: Shortfalls | undefined,
  snapshot: Snapshot,
  config: Config,
  node: NodeMetadata,
  timing: GraceTiming,
  /** Stands in for the rules and expectations that cannot be read. */
  held?: Readonly<Record<"counts" | "expected", ReadonlyMap<string, number>>>,
): ShortfallPlan {
  const labels = new Map(Object.entries(node.labels ?? {}));
  const wanted = expectedCounts(config.expectations, labels);
  for (const [name, count] of held?.expected ?? []) wanted.set(name, Math.max(count, wanted.get(name) ?? 0));
  const shortfalls = new Map<string, Shortfall & { timer: GraceTimer }>();
  if (wanted.size === 0) return { shortfalls, changed: [], dueAt: undefined };

  const [counts, withFleeting] = [countNames(snapshot), countNames(snapshot.withFleeting ?? snapshot)];
  const changed: Shortfall[] = [];
  for (const [name, expected] of wanted) {
    const last = before?.get(name);
    const labelled = before
      ? 0
      : Math.max(0, Math.trunc(Number(labels.get(missingKey(config.labelling.prefix, name)))) || 0);
    const missingBefore = last?.missing ?? labelled;
    const seen = Math.max(counts.get(name) ?? 0, held?.counts.get(name) ?? 0);
    const presentBefore = Math.max(0, expected - missingBefore);
    // An incomplete scan may have missed a device that came back, so the grace starts again.
    const graceContinues = last?.expected === expected && snapshot.complete;
    const running = graceContinues ? last.timer : [];
    const kept = advanceGrace(running, withFleeting.get(name) ?? 0, presentBefore, false, timing.now);
    const timer = advanceGrace(kept, seen, presentBefore, snapshot.complete, timing.now);
    const present = Math.max(seen, (snapshot.complete ? releasedLevel(timer, timing) : undefined) ?? presentBefore);
    const missing = Math.max(0, expected - present);
    shortfalls.set(name, { name, expected, missing, timer: timer.filter(({ atMost }) => atMost < present) });
    const restored = missingBefore > 0 && missing === 0 && expected >= (last?.expected ?? 0);
    if (missing > missingBefore || restored) changed.push({ name, expected, missing });
  }
  const timers = new Map([...shortfalls].map(([name, { timer }]) => [name, timer]));
  return { shortfalls, changed, dueAt: nextRelease(timers, timing) };
}

/** Where several expectations of a name fit the Node, the highest counts. */
export function expectedCounts(
  expectations: readonly Expectation[],
  labels: ReadonlyMap<string, string>,
): Map<string, number> {
  const counts = new Map<string, number>();
  for (const { name, atLeast, nodes } of expectations) {
    const fits = [...nodes].every(([key, value]) => labels.get(key) === value);
    if (fits) counts.set(name, Math.max(atLeast, counts.get(name) ?? 0));
  }
  return counts;
}
