import { groupBy } from "../core/inventory/fold.ts";
import { Backoff } from "../core/kube/backoff.ts";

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
  readonly #backoff = new Backoff({ firstMs: 10_000, ceilingMs: 600_000 });

  get searching(): boolean {
    return this.#suspects.length > 0;
  }

  get retryAt(): number | undefined {
    return this.denied.size > 0 ? this.#backoff.retryAt : undefined;
  }

  /** The batches to try, in order. Only a `complete` list of parts shows that another is no longer wanted. */
  batches(parts: readonly string[], complete: boolean, now: number): PatchBatch[] {
    const wanted = new Set(parts);
    const stillWanted = (groups: readonly (readonly string[])[]): string[][] =>
      groups.map((group) => group.filter((part) => wanted.has(part))).filter((group) => group.length > 0);
    const isDue = !this.#backoff.isWaiting(now);
    if (complete || isDue) for (const part of this.denied.keys()) if (!wanted.has(part)) this.denied.delete(part);
    if (this.denied.size === 0 && !this.searching) this.#backoff.reset();
    if (this.denied.size > 0 && !this.searching && isDue) this.#planRetries(now);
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
    this.#dequeue(batch);
    for (const part of batch.parts) this.denied.delete(part);
    // The policy has changed, so the rest are worth a new search.
    if (batch.kind === "denied") this.forget();
  }

  noteRefused(batch: PatchBatch, reason: string, now: number): void {
    this.#dequeue(batch);
    const [first, ...others] = batch.parts;
    if (batch.kind === "denied" || first === undefined) return;
    if (others.length > 0) this.#suspects.push(...halve(batch.parts));
    else {
      this.denied.set(first, reason);
      if (!this.#backoff.isWaiting(now)) this.#backoff.fail(now);
    }
  }

  forget(): void {
    this.denied.clear();
    this.#suspects = [];
    this.#retries = [];
    this.#backoff.reset();
  }

  /** Retries all parts together, since a policy is usually lifted whole, and then one alone, taking turns. */
  #planRetries(now: number): void {
    const all = [...this.denied.keys()];
    const turn = this.#backoff.failures % all.length;
    this.#retries = all.length > 1 ? [all, all.slice(turn, turn + 1)] : [all];
    this.#backoff.fail(now);
  }

  #dequeue({ kind, parts }: PatchBatch): void {
    const isOther = (group: readonly string[]): boolean => !group.some((part) => parts.includes(part));
    if (kind === "suspect") this.#suspects = this.#suspects.filter(isOther);
    if (kind === "denied") this.#retries.shift();
  }
}

/**
 * Two halves, the smaller first. Policies allow or deny whole prefixes, so a prefix stays together until it is the only
 * one. Otherwise a few allowed labels could wait for minutes, at the rate limit, among a hundred denied ones.
 */
function halve(parts: readonly string[]): string[][] {
  const byPrefix = [...groupBy(parts, (part) => part.slice(0, part.indexOf("/") + 1)).values()];
  const units = byPrefix.length > 1 ? byPrefix : parts.map((part) => [part]);
  const middle = Math.floor(units.length / 2);
  return [units.slice(0, middle).flat(), units.slice(middle).flat()].sort((a, b) => a.length - b.length);
}
