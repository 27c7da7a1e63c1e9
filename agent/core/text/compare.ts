import { distance } from "fastest-levenshtein";

/** By code unit: the same on every machine, whatever its locale. */
export function compareText(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

export function sortedUnique(values: Iterable<string>): string[] {
  return [...new Set(values)].sort();
}

export function sortedRecord<Value>(entries: Iterable<readonly [string, Value]>): Record<string, Value> {
  return Object.fromEntries([...entries].sort(([a], [b]) => compareText(a, b)));
}

/** Port 1-2 before port 1-10. PCI addresses have fixed widths, and sort as text. */
export function comparePorts(a: string, b: string): number {
  const padded = (port: string): string =>
    port.includes(":") ? port : port.replace(/\d+/g, (digits) => digits.padStart(4, "0"));
  return compareText(padded(a), padded(b));
}

/** The candidate that a typing mistake most likely meant, if any is close. */
export function nearest(typed: string, candidates: Iterable<string>): string | undefined {
  let best: string | undefined;
  let bestDistance = Math.max(2, Math.floor(typed.length / 3)) + 1;
  for (const candidate of candidates) {
    const edits = distance(typed.toLowerCase(), candidate.toLowerCase());
    if (edits < bestDistance && edits < typed.length) {
      best = candidate;
      bestDistance = edits;
    }
  }
  return best;
}

export function didYouMean(typed: string, candidates: Iterable<string>): string {
  const likely = nearest(typed, candidates);
  return likely === undefined ? "" : `; did you mean "${likely}"?`;
}
