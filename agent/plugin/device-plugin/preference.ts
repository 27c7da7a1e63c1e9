import { keyOfShare } from "../allocation/allocations.ts";

/** Picks shares of different devices, and of those the least busy. Left to itself, the kubelet may give two of one. */
export function preferredShares(available: readonly string[], required: readonly string[], count: number): string[] {
  const chosen = [...required];
  let free = available.filter((id) => !required.includes(id)).sort();
  const tally = (ids: readonly string[]): ((id: string) => number) => {
    const counts = new Map<string | undefined, number>();
    for (const key of ids.map(keyOfShare)) counts.set(key, (counts.get(key) ?? 0) + 1);
    return (id) => counts.get(keyOfShare(id)) ?? 0;
  };
  while (chosen.length < count && free.length > 0) {
    const [taken, spare] = [tally(chosen), tally(free)];
    const best = free.reduce((a, b) => ((taken(a) - taken(b) || spare(b) - spare(a)) <= 0 ? a : b));
    chosen.push(best);
    free = free.filter((id) => id !== best);
  }
  return chosen;
}
