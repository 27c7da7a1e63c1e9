import { distance } from "fastest-levenshtein";

/** The candidate that a typing mistake most likely meant, if any is close. */
export function nearest(typed: string, candidates: Iterable<string>): string | undefined {
  let best: string | undefined;
  let bestDistance = Math.max(2, Math.floor(typed.length / 3)) + 1;
  for (const candidate of candidates) {
    const edits = distance(typed.toLowerCase(), candidate.toLowerCase());
    if (edits < bestDistance && edits < typed.length) [best, bestDistance] = [candidate, edits];
  }
  return best;
}

export function didYouMean(typed: string, candidates: Iterable<string>): string {
  const likely = nearest(typed, candidates);
  return likely === undefined ? "" : `; did you mean "${likely}"?`;
}
