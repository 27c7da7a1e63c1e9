import type { NodePatch } from "../../core/kube/types.ts";
import { sortedRecord } from "../../core/text/compare.ts";
import { printable } from "../../core/text/printable.ts";

export function describePatch(node: string, { labels, annotations }: NodePatch): string {
  const lines = [
    ...Object.entries(sortedRecord(Object.entries(labels))).map(([key, value]) =>
      value === null ? `- ${key}` : `+ ${key}=${value}`,
    ),
    ...Object.entries(annotations).map(([key, value]) => `${value === null ? "-" : "~"} annotation ${key}`),
  ];
  return [`node/${node}`, ...lines.map((line) => `  ${line}`)].map((line) => `${printable(line)}\n`).join("");
}
