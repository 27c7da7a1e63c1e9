import type { NodeMetadata } from "../../kube/types/core.ts";
import type { DeviceLabels } from "../../labels/device-labels.ts";
import { limitLabels } from "../../labels/limit.ts";
import { OWNED, type Owned, parseOwned } from "../../labels/ownership.ts";
import { nfdOwnedKeys } from "../../nfd/owned.ts";
import { advanceGrace, type GraceTimer, type GraceTimers, releasedLevel, type Timing } from "./grace.ts";

/** The labels that one snapshot gives the Node. */
export interface NodeLabels extends Pick<DeviceLabels, "labels" | "named"> {
  /** Only a complete scan may remove a label or lower a count. */
  readonly complete: boolean;
  /** Whether a key is one that a replaced tool could have left behind. */
  readonly adopts: (key: string) => boolean;
  /** Whether a key says that devices are missing. Its value has waited out a grace already, and is written at once. */
  readonly isShortfall: (key: string) => boolean;
}

/** What one pass hands to the next. */
export interface LabelMemory {
  readonly holds: GraceTimers;
  /** The keys known to be the agent's, should the annotation be lost, with the value that it last gave each. */
  readonly written: ReadonlyMap<string, string>;
}

export const NO_MEMORY: LabelMemory = { holds: new Map(), written: new Map() };

export interface LabelPlan {
  /** null removes. */
  readonly changes: ReadonlyMap<string, string | null>;
  /** The agent's own among the labels on the Node now. */
  readonly ours: ReadonlySet<string>;
  readonly recorded: Owned;
  readonly memory: LabelMemory;
  readonly warnings: readonly string[];
}

/** What to change so that the Node carries the given labels; nothing when it already does. */
export function planLabels(node: NodeMetadata, given: NodeLabels, memory: LabelMemory, timing: Timing): LabelPlan {
  const published = new Map(Object.entries(node.labels ?? {}));
  const recorded = parseOwned(node.annotations?.[OWNED]);
  const nfdKeys = nfdOwnedKeys(node.annotations ?? {});
  const wasOurs = (key: string): boolean => recorded.labels.has(key) || memory.written.has(key);
  const claims = (key: string): boolean => !nfdKeys.has(key) && (given.labels.has(key) || given.adopts(key));
  const ours = new Set([...published.keys()].filter((key) => wasOurs(key) || claims(key)));
  const wanted = limitLabels(given, ours);

  const changes = new Map<string, string | null>();
  const holds = new Map<string, GraceTimer>();
  const written = new Map<string, string>();
  for (const [key, value] of wanted.labels) if (!published.has(key)) changes.set(key, value);
  for (const key of ours) {
    const current = published.get(key) ?? "";
    const next = wanted.labels.get(key);
    const last = memory.written.get(key);
    if (nfdKeys.has(key)) continue;
    written.set(key, next === current || last === undefined ? current : last);
    if (next === current) continue;

    const loss = lossOf(key, current, next);
    const isDrift = next !== undefined && next === last && given.complete && !memory.holds.has(key);
    if (!loss || isDrift || given.isShortfall(key)) {
      changes.set(key, next ?? null);
      continue;
    }
    const hold = advanceGrace(memory.holds.get(key) ?? [], loss.seen, loss.published, given.complete, timing.now);
    if (hold.length > 0) holds.set(key, hold);
    const level = given.complete ? releasedLevel(hold, timing) : undefined;
    if (level !== undefined) changes.set(key, level > 0 ? String(level) : (next ?? null));
  }

  const leftToNfd = [...wanted.labels.keys()].filter((key) => nfdKeys.has(key) && published.has(key));
  const warnings = [...wanted.warnings, ...ownershipWarnings(recorded)];
  if (leftToNfd.length > 0)
    warnings.push(`Node Feature Discovery owns these labels, so they are left alone: ${leftToNfd.sort().join(", ")}`);
  return { changes, ours, recorded, memory: { holds, written }, warnings };
}

/** Remembers labels as they are sent, since a patch can be applied even though its reply is lost. */
export function withSent(memory: LabelMemory, changes: ReadonlyMap<string, string | null>): LabelMemory {
  const written = new Map(memory.written);
  for (const [key, value] of changes) if (value !== null) written.set(key, value);
  return { ...memory, written };
}

/** Undefined if the change takes nothing from a workload: a count that rises, or a label that becomes true. */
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
