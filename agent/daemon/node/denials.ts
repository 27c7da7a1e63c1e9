import { backoffMs } from "../../kube/flowcontrol/backoff.ts";
import { INVENTORY_PART } from "./patch.ts";

/** Some parts of a change, to send in one patch. */
export interface PatchBatch {
  readonly parts: readonly string[];
  /** `fresh` has never been refused, `suspect` is part of a batch that was, and `denied` gets another try. */
  readonly kind: "fresh" | "suspect" | "denied";
}

/**
 * Finds which parts of a refused patch the server denies, a request at a time, and remembers them. A refused batch is
 * cut in two and each half waits its turn, so whatever is allowed gets written while the search goes on.
 */
export class Denials {
  /** The server's reason for each. */
  readonly denied = new Map<string, string>();
  #suspects: (readonly string[])[] = [];
  #retries: (readonly string[])[] = [];
  #rounds = 0;
  #retryAt = 0;

  get searching(): boolean {
    return this.#suspects.length > 0;
  }

  get retryAt(): number | undefined {
    return this.denied.size > 0 ? this.#retryAt : undefined;
  }

  /** What to try, in order. Only the parts of a complete scan show which of the others are no longer wanted. */
  batches(parts: readonly string[], complete: boolean, now: number): PatchBatch[] {
    const wanted = new Set(parts);
    const stillWanted = (groups: readonly (readonly string[])[]): string[][] =>
      groups.map((group) => group.filter((part) => wanted.has(part))).filter((group) => group.length > 0);
    if (complete || now >= this.#retryAt)
      for (const part of this.denied.keys()) if (!wanted.has(part)) this.denied.delete(part);
    if (this.denied.size === 0 && !this.searching) this.#rounds = 0;
    if (this.denied.size > 0 && !this.searching && now >= this.#retryAt) this.#planRetries(now);
    if (complete) this.#suspects = stillWanted(this.#suspects);
    this.#retries = stillWanted(this.#retries);

    const suspected = new Set(this.#suspects.flat());
    return [
      { kind: "fresh", parts: parts.filter((part) => !suspected.has(part) && !this.denied.has(part)) },
      ...stillWanted(this.#suspects).map((group): PatchBatch => ({ kind: "suspect", parts: group })),
      ...this.#retries.map((group): PatchBatch => ({ kind: "denied", parts: group })),
    ];
  }

  noteAllowed(batch: PatchBatch): void {
    this.#close(batch);
    for (const part of batch.parts) this.denied.delete(part);
    // The policy has changed, so the rest are worth a new search.
    if (batch.kind === "denied") this.forget();
  }

  noteRefused(batch: PatchBatch, reason: string, now: number): void {
    this.#close(batch);
    const [first, ...others] = batch.parts;
    if (batch.kind === "denied" || first === undefined) return;
    if (others.length > 0) this.#suspects.push(...cut(batch.parts, reason));
    else {
      this.denied.set(first, reason);
      if (this.#retryAt <= now) this.#putOffRetry(now);
    }
  }

  forget(): void {
    this.denied.clear();
    this.#suspects = [];
    this.#retries = [];
    this.#retryAt = 0;
  }

  /** All at once, as a policy is mostly lifted whole; and one alone, each in its turn, in case it was not. */
  #planRetries(now: number): void {
    const all = [...this.denied.keys()];
    const turn = this.#rounds % all.length;
    this.#retries = all.length > 1 ? [all, all.slice(turn, turn + 1)] : [all];
    this.#putOffRetry(now);
  }

  #putOffRetry(now: number): void {
    this.#retryAt = now + backoffMs(++this.#rounds, undefined, { firstMs: 10_000, ceilingMs: 600_000 });
  }

  #close({ kind, parts }: PatchBatch): void {
    const isOther = (group: readonly string[]): boolean => !group.some((part) => parts.includes(part));
    if (kind === "suspect") this.#suspects = this.#suspects.filter(isOther);
    if (kind === "denied") this.#retries.shift();
  }
}

/** Two halves, the likelier to be allowed first. Keys that are denied together tend to be named together, or to start alike. */
function cut(parts: readonly string[], reason: string): string[][] {
  const words = new Set(reason.match(/[\w./-]*\w/g));
  for (const isOdd of [(part: string) => words.has(part), (part: string) => part === INVENTORY_PART]) {
    const [odd, rest] = [parts.filter(isOdd), parts.filter((part) => !isOdd(part))];
    // A policy that names only its first few keys would otherwise give them up a few to a request.
    const helps = odd.length >= parts.length / 4 || odd[0] === INVENTORY_PART;
    if (odd.length > 0 && rest.length > 0 && helps) return [rest, odd];
  }
  const sorted = parts.toSorted();
  const cuts = sorted.slice(1).map((part, index) => ({
    at: index + 1,
    shared: [...part].findIndex((character, place) => character !== sorted[index]?.[place]),
    offCentre: Math.abs(index + 1 - sorted.length / 2),
  }));
  const at = cuts.sort((a, b) => a.shared - b.shared || a.offCentre - b.offCentre)[0]?.at;
  return [sorted.slice(0, at), sorted.slice(at)].sort((a, b) => a.length - b.length);
}
