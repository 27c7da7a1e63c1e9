import { compareText } from "../text/compare.ts";
import type { DeviceLabels } from "./device-labels.ts";
import { missingName } from "./hwlabel.ts";

const MAX_LABELS = 256;

export interface LimitedLabels {
  readonly labels: ReadonlyMap<string, string>;
  readonly leftOut: ReadonlySet<string>;
  /** At most one, which says that labels are left out. */
  readonly warnings: readonly string[];
}

/**
 * Keeps the labels that rules give first, then the other labels of devices, and last those of missing devices. Within
 * each group, those already on the Node come first, so that one more device displaces none of its kind.
 */
export function limitLabels(
  { labels, named }: Pick<DeviceLabels, "labels" | "named">,
  onNode: ReadonlySet<string>,
): LimitedLabels {
  if (labels.size + onNode.size <= MAX_LABELS) return { labels, leftOut: new Set(), warnings: [] };
  const groupOf = (key: string): number => {
    if (named.has(key)) return 0;
    return missingName(key) ? 2 : 1;
  };
  // A key that is on the Node but no longer wanted is waiting out its grace, and keeps its place until then.
  const seniorityOf = (key: string): number => {
    if (!onNode.has(key)) return 2;
    return labels.has(key) ? 0 : 1;
  };
  const keys = [...new Set([...labels.keys(), ...onNode])].sort(
    (a, b) => groupOf(a) - groupOf(b) || seniorityOf(a) - seniorityOf(b) || compareText(a, b),
  );
  const kept = new Set(keys.slice(0, MAX_LABELS));
  const leftOut = keys.slice(MAX_LABELS).filter((key) => labels.has(key));
  const remedy = leftOut.every(missingName) ? "expect fewer names" : "exclude the devices that no workload needs";
  const warning = `left out ${leftOut.length} labels past the limit of ${MAX_LABELS}; ${remedy}`;
  return {
    labels: new Map([...labels].filter(([key]) => kept.has(key))),
    leftOut: new Set(leftOut),
    warnings: leftOut.length > 0 ? [warning] : [],
  };
}
