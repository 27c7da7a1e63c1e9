import type { Config } from "../../core/config/config.ts";
import { countNames, type Snapshot } from "../../core/daemon/snapshot.ts";
import { HEALTH, parseHealth } from "../../core/inventory/health.ts";
import type { NodeMetadata } from "../../core/kube/types.ts";
import { missingKey, parseCount } from "../../core/labels/hwlabel.ts";
import { advanceGrace, type GraceTimer, type GraceTiming, nextRelease, releasedLevel } from "../grace.ts";

export interface Shortfall {
  readonly name: string;
  readonly expected: number;
  readonly missing: number;
}

/** For each name that this Node is expected to have; `missing` is 0 where it has enough. */
type Shortfalls = ReadonlyMap<string, Shortfall & { readonly timer: GraceTimer }>;

export interface ShortfallInput {
  readonly snapshot: Snapshot;
  readonly config: Config;
  readonly node: NodeMetadata;
  readonly timing: GraceTiming;
  /** The names whose DeviceRules cannot be read. What the Node says is missing of them stands in for their `expect`. */
  readonly heldNames: ReadonlySet<string> | undefined;
}

export interface ShortfallPlan {
  readonly shortfalls: Shortfalls;
  /** The shortfalls that need an Event: those that have grown, and those that have ended because devices came back. */
  readonly changed: readonly Shortfall[];
  readonly dueAt: number | undefined;
}

/**
 * A shortfall grows only once scans have shown it for a whole grace, and shrinks at once.
 * `before` is undefined at the start, when the Node says what an earlier agent had found.
 */
export function planShortfalls(before: Shortfalls | undefined, input: ShortfallInput): ShortfallPlan {
  const { snapshot, timing } = input;
  const expectedByName = expectedCounts(input);
  const shortfalls = new Map<string, Shortfall & { timer: GraceTimer }>();
  if (expectedByName.size === 0) return { shortfalls, changed: [], dueAt: undefined };

  const counts = countNames(snapshot);
  const withFleeting = countNames(snapshot.withFleeting ?? snapshot);
  const published = before ? undefined : publishedShortfalls(expectedByName.keys(), input);
  const changed: Shortfall[] = [];
  for (const [name, expected] of expectedByName) {
    const last = before?.get(name);
    const missingBefore = (last ?? published?.get(name))?.missing ?? 0;
    const presentBefore = Math.max(0, expected - missingBefore);
    const seen = counts.get(name) ?? 0;

    let timer: GraceTimer = [];
    if (!snapshot.unknown.hasName(name)) {
      if (last?.expected === expected) timer = last.timer;
      // A device that came and went between two scans was present, which restarts its grace.
      timer = advanceGrace(timer, withFleeting.get(name) ?? 0, presentBefore, timing.now);
      timer = advanceGrace(timer, seen, presentBefore, timing.now);
    }
    const present = Math.max(seen, releasedLevel(timer, timing) ?? presentBefore);
    const missing = Math.max(0, expected - present);
    shortfalls.set(name, { name, expected, missing, timer: timer.filter(({ atMost }) => atMost < present) });
    const restored = missingBefore > 0 && missing === 0 && expected >= (last?.expected ?? 0);
    if (missing > missingBefore || restored) changed.push({ name, expected, missing });
  }
  const timers = [...shortfalls.values()].map(({ timer }) => timer);
  return { shortfalls, changed, dueAt: nextRelease(timers, timing) };
}

/** Where several expectations of a name fit the Node, the highest counts. */
function expectedCounts(input: ShortfallInput): Map<string, number> {
  const { config, node, heldNames } = input;
  const counts = new Map<string, number>();
  if (heldNames) for (const [name, { expected }] of publishedShortfalls(heldNames, input)) counts.set(name, expected);
  for (const { name, atLeast, nodes } of config.expectations) {
    const fits = [...nodes].every(([key, value]) => node.labels?.[key] === value);
    if (fits) counts.set(name, Math.max(atLeast, counts.get(name) ?? 0));
  }
  return counts;
}

/** What the Node says is missing of these names: in its labels, or in its health where the label limit left one out. */
function publishedShortfalls(names: Iterable<string>, { node, config }: ShortfallInput): Map<string, Shortfall> {
  const { prefix } = config.labelling;
  const health = parseHealth(node.annotations?.[HEALTH]);
  const unlabelled = typeof health === "string" ? [] : health.missing;
  const shortfalls = new Map<string, Shortfall>();
  for (const name of names) {
    const missing = parseCount(node.labels?.[missingKey(prefix, name)]);
    const present = parseCount(node.labels?.[`${prefix}/${name}.count`]) ?? 0;
    const listed = unlabelled.find((other) => other.name === name);
    if (missing) shortfalls.set(name, { name, expected: present + missing, missing });
    else if (listed)
      shortfalls.set(name, { name, expected: listed.expected, missing: listed.expected - listed.present });
  }
  return shortfalls;
}
