import type { NodeMetadata } from "../../core/kube/types.ts";
import type { DeviceLabels } from "../../core/labels/device-labels.ts";
import { limitLabels } from "../../core/labels/limit.ts";
import { OWNED, type Owned, parseOwned } from "../../core/labels/ownership.ts";
import { nfdOwnedKeys } from "../../core/nfd/owned.ts";
import { advanceGrace, type GraceTimer, type GraceTiming, releasedLevel } from "./grace.ts";

/** The labels that one snapshot gives the Node. */
export interface DesiredLabels extends Pick<DeviceLabels, "labels" | "named"> {
  /** Only a complete scan may remove a label or lower a count. */
  readonly complete: boolean;
  /** Whether a key is one that a replaced tool could have left behind. */
  readonly adopts: (key: string) => boolean;
  /** Whether a key says that devices are missing. Its value has waited out a grace already, and is written at once. */
  readonly isShortfall: (key: string) => boolean;
}

/** What one plan hands to the next. */
export interface LabelState {
  readonly timers: Map<string, GraceTimer>;
  /** The last value that the agent gave each of its labels. It still owns them if the annotation is lost. */
  readonly written: Map<string, string>;
}

export interface LabelPlan {
  /** null removes. */
  readonly changes: ReadonlyMap<string, string | null>;
  /** The keys on the Node that the agent owns. */
  readonly ours: ReadonlySet<string>;
  /** What the ownership annotation says. */
  readonly recorded: Owned;
  readonly state: LabelState;
  readonly warnings: readonly string[];
}

/** What to change so that the Node carries the given labels; nothing when it already does. */
export function planLabels(
  node: NodeMetadata,
  desired: DesiredLabels,
  state: LabelState,
  timing: GraceTiming,
): LabelPlan {
  const published = new Map(Object.entries(node.labels ?? {}));
  const recorded = parseOwned(node.annotations?.[OWNED]);
  const nfdKeys = nfdOwnedKeys(node.annotations ?? {});
  const wasOurs = (key: string): boolean => recorded.labels.has(key) || state.written.has(key);
  const claims = (key: string): boolean => !nfdKeys.has(key) && (desired.labels.has(key) || desired.adopts(key));
  const ours = new Set([...published.keys()].filter((key) => wasOurs(key) || claims(key)));
  const limited = limitLabels(desired, ours);

  const changes = new Map<string, string | null>();
  const timers = new Map<string, GraceTimer>();
  const written = new Map<string, string>();
  for (const [key, value] of limited.labels) if (!published.has(key)) changes.set(key, value);
  for (const key of ours) {
    const current = published.get(key) ?? "";
    const next = limited.labels.get(key);
    const last = state.written.get(key);
    if (nfdKeys.has(key)) continue;
    written.set(key, next === current || last === undefined ? current : last);
    if (next === current) continue;

    const loss = lossOf(key, current, next);
    // Someone else changed the value, so putting it back needs no grace.
    const isDrift = next !== undefined && next === last && desired.complete && !state.timers.has(key);
    if (!loss || isDrift || desired.isShortfall(key)) {
      changes.set(key, next ?? null);
      continue;
    }
    const timer = advanceGrace(state.timers.get(key) ?? [], loss.seen, loss.published, desired.complete, timing.now);
    if (timer.length > 0) timers.set(key, timer);
    const level = desired.complete ? releasedLevel(timer, timing) : undefined;
    if (level !== undefined) changes.set(key, level > 0 ? String(level) : (next ?? null));
  }

  const leftToNfd = [...limited.labels.keys()].filter((key) => nfdKeys.has(key) && published.has(key));
  const warnings = [...limited.warnings, ...ownershipWarnings(recorded)];
  if (leftToNfd.length > 0)
    warnings.push(`Node Feature Discovery owns these labels, so they are left alone: ${leftToNfd.sort().join(", ")}`);
  return { changes, ours, recorded, state: { timers, written }, warnings };
}

/** A change as a fall in devices. Undefined if it takes nothing away, as when a count rises or a label becomes true. */
function lossOf(
  key: string,
  current: string,
  next: string | undefined,
): { seen: number; published: number } | undefined {
  if (key.endsWith(".count") && (next === undefined || isCount(next))) {
    if (!isCount(current)) return next === undefined ? { seen: 0, published: 1 } : undefined;
    const [seen, published] = [Number(next ?? 0), Number(current)];
    return seen < published ? { seen, published } : undefined;
  }
  return next === "true" ? undefined : { seen: 0, published: 1 };
}

function isCount(text: string): boolean {
  return /^[1-9]\d{0,8}$/.test(text);
}

function ownershipWarnings({ state }: Owned): string[] {
  if (state === "damaged")
    return [
      `the annotation ${OWNED} is damaged and is written anew; a label that only it listed stays until removed by hand`,
    ];
  if (state === "newer")
    return [
      `the annotation ${OWNED} is from a newer hwlabel and is left as it is, with the labels that only it lists; upgrade the agent, or delete the annotation`,
    ];
  return [];
}
