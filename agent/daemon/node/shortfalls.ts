import type { Config } from "../../config/config.ts";
import type { Expectation } from "../../config/expect.ts";
import type { NodeMetadata } from "../../kube/types/core.ts";
import { missingKey } from "../../labels/missing.ts";
import { countNames, type Snapshot } from "../snapshot.ts";
import { advanceGrace, type GraceTimer, nextRelease, releasedLevel, type Timing } from "./grace.ts";

export interface Shortfall {
  readonly name: string;
  readonly expected: number;
  readonly missing: number;
}

/** For each name that this Node is expected to have; `missing` is 0 where it has enough. */
export type Shortfalls = ReadonlyMap<string, Shortfall & { readonly hold: GraceTimer }>;

export interface ShortfallPlan {
  readonly shortfalls: Shortfalls;
  /** Those that have grown, and those that devices have made good. */
  readonly news: readonly Shortfall[];
  readonly dueAt: number | undefined;
}

/** A shortfall grows only once complete scans have shown it for a whole grace, and shrinks at once. */
export function planShortfalls(
  /** Undefined at the start, when the Node's own labels say what an earlier agent had found. */
  before: Shortfalls | undefined,
  snapshot: Snapshot,
  config: Config,
  node: NodeMetadata,
  timing: Timing,
): ShortfallPlan {
  const labels = new Map(Object.entries(node.labels ?? {}));
  const wanted = expectedCounts(config.expectations, labels);
  const shortfalls = new Map<string, Shortfall & { hold: GraceTimer }>();
  if (wanted.size === 0) return { shortfalls, news: [], dueAt: undefined };

  const [counts, glimpsed] = [countNames(snapshot), countNames(snapshot.withFleeting ?? snapshot)];
  const news: Shortfall[] = [];
  for (const [name, expected] of wanted) {
    const last = before?.get(name);
    const labelled = before
      ? 0
      : Math.max(0, Math.trunc(Number(labels.get(missingKey(config.labelling.prefix, name)))) || 0);
    const was = last?.missing ?? labelled;
    const [seen, credited] = [counts.get(name) ?? 0, Math.max(0, expected - was)];
    // A device may have come back while it could not be seen, so the grace starts again.
    const goesOn = last?.expected === expected && (snapshot.complete || snapshot.glance);
    const kept = advanceGrace(goesOn ? last.hold : [], glimpsed.get(name) ?? 0, credited, false, timing.now);
    const hold = advanceGrace(kept, seen, credited, snapshot.complete, timing.now);
    const present = Math.max(seen, (snapshot.complete ? releasedLevel(hold, timing) : undefined) ?? credited);
    const missing = Math.max(0, expected - present);
    shortfalls.set(name, { name, expected, missing, hold: hold.filter(({ atMost }) => atMost < present) });
    const restored = was > 0 && missing === 0 && expected >= (last?.expected ?? 0);
    if (missing > was || restored) news.push({ name, expected, missing });
  }
  const holds = new Map([...shortfalls].map(([name, { hold }]) => [name, hold]));
  return { shortfalls, news, dueAt: nextRelease(holds, timing) };
}

/** Where several expectations of a name fit the Node, the highest counts. */
function expectedCounts(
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
