import type { NodeMetadata } from "../../core/kube/types.ts";
import type { DeviceLabels } from "../../core/labels/device-labels.ts";
import { type LimitedLabels, limitLabels } from "../../core/labels/device-labels.ts";
import { parseCount } from "../../core/labels/hwlabel.ts";
import { OWNED, type Owned, parseOwned } from "../../core/labels/ownership.ts";
import { nfdOwnedKeys } from "../../core/nfd/labels.ts";
import { advanceGrace, type GraceTimer, type GraceTiming, releasedLevel } from "../grace.ts";

/** The labels that one snapshot gives the Node. */
export interface DesiredLabels extends Pick<DeviceLabels, "labels" | "named"> {
  /** Whether the scan may have missed what gives this label. Then it is not removed, and its count does not fall. */
  readonly isUnknown: (key: string) => boolean;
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
  readonly limit: LimitedLabels;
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
  const limit = limitLabels(desired, ours);

  const changes = new Map<string, string | null>();
  const timers = new Map<string, GraceTimer>();
  const written = new Map<string, string>();
  for (const [key, value] of limit.labels) if (!published.has(key)) changes.set(key, value);
  for (const key of ours) {
    const current = published.get(key) ?? "";
    const next = limit.labels.get(key);
    const last = state.written.get(key);
    if (nfdKeys.has(key)) continue;
    // A patch whose reply was lost may have raised the value unseen. That rise must not pass for someone else's edit.
    const isSettled = last === undefined || (next === current && !lossOf(key, last, current));
    written.set(key, isSettled ? current : last);
    if (next === current) continue;

    const loss = lossOf(key, current, next);
    if (!loss || desired.isShortfall(key)) {
      changes.set(key, next ?? null);
      continue;
    }
    if (desired.isUnknown(key)) continue;
    // Someone else changed the value, so putting it back needs no grace.
    if (next !== undefined && next === last && !state.timers.has(key)) {
      changes.set(key, next);
      continue;
    }
    const timer = advanceGrace(state.timers.get(key) ?? [], loss.seen, loss.published, timing.now);
    timers.set(key, timer);
    const level = releasedLevel(timer, timing);
    if (level !== undefined) changes.set(key, level > 0 ? String(level) : (next ?? null));
  }

  const leftToNfd = [...limit.labels.keys()].filter((key) => nfdKeys.has(key) && published.has(key));
  const warnings = [...limit.warnings, ...ownershipWarnings(recorded)];
  if (leftToNfd.length > 0)
    warnings.push(`Node Feature Discovery owns these labels, so they are left alone: ${leftToNfd.sort().join(", ")}`);
  return { changes, ours, recorded, limit, state: { timers, written }, warnings };
}

/** A change as a fall in devices. Undefined if it takes nothing away, as when a count rises or a label becomes true. */
function lossOf(
  key: string,
  current: string,
  next: string | undefined,
): { seen: number; published: number } | undefined {
  const wholeLabel = { seen: 0, published: 1 };
  const seen = next === undefined ? 0 : parseCount(next);
  if (!key.endsWith(".count") || seen === undefined) return next === "true" ? undefined : wholeLabel;
  const published = parseCount(current);
  if (published === undefined) return seen === 0 ? wholeLabel : undefined;
  return seen < published ? { seen, published } : undefined;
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
