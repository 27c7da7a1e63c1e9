import type { NodePatch } from "../../core/kube/types.ts";

const WINDOW_MS = 10 * 60_000;
// A person may undo a change once or twice. Only a controller keeps doing it.
const REPEATS = 3;

/** Detects another writer that keeps undoing the agent's changes: the agent has to send the same change repeatedly. */
export class ConflictDetector {
  readonly #sent = new Map<string, { readonly value: string | null; readonly repeats: number; readonly at: number }>();

  /** Gives the keys that have just turned out to be contested. */
  noteApplied({ labels, annotations }: NodePatch, now: number): string[] {
    for (const [key, { at }] of this.#sent) if (now - at > WINDOW_MS) this.#sent.delete(key);
    const contested = (changes: NodePatch["labels"]): string[] =>
      Object.entries(changes).flatMap(([key, value]) => {
        const last = this.#sent.get(key);
        const repeats = last?.value === value ? last.repeats + 1 : 1;
        this.#sent.set(key, { value, repeats, at: now });
        return repeats === REPEATS ? [key] : [];
      });
    return [...contested(labels), ...contested(annotations)];
  }
}
