import { compareText } from "../text/order.ts";
import type { DeviceLabels } from "./device-labels.ts";

export const MAX_LABELS = 256;

export interface Limited {
  readonly labels: ReadonlyMap<string, string>;
  readonly warnings: readonly string[];
}

/** Keeps named labels first, then those already on the Node, so that one more device displaces nothing. */
export function limitLabels(
  { labels, named }: Pick<DeviceLabels, "labels" | "named">,
  onNode: ReadonlySet<string>,
): Limited {
  if (labels.size + onNode.size <= MAX_LABELS) return { labels, warnings: [] };
  const rank = (key: string): number => {
    if (named.has(key)) return onNode.has(key) ? 0 : 1;
    if (onNode.has(key)) return labels.has(key) ? 2 : 3;
    return 4;
  };
  const keys = [...new Set([...labels.keys(), ...onNode])].sort((a, b) => rank(a) - rank(b) || compareText(a, b));
  const kept = new Set(keys.slice(0, MAX_LABELS));
  const leftOut = keys.slice(MAX_LABELS).filter((key) => labels.has(key));
  return {
    labels: new Map([...labels].filter(([key]) => kept.has(key))),
    warnings:
      leftOut.length > 0
        ? [
            `left out ${leftOut.length} labels past the limit of ${MAX_LABELS}; exclude the devices that no workload needs`,
          ]
        : [],
  };
}
