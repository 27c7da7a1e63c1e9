const QUIET_MS = 250;
// The dearer a review, the longer it is worth waiting for the end of a burst. A small cluster hardly waits.
const WAIT_FACTOR = 30;
const MAX_WAIT_MS = 10_000;

/** The changes since the last review. A burst is judged once, when it pauses or has gone on for too long. */
export class PendingChanges {
  #firstAt: number | undefined;
  #lastAt = 0;

  add(now: number): void {
    this.#firstAt ??= now;
    this.#lastAt = now;
  }

  areDue(now: number, lastReviewMs: number): boolean {
    if (this.#firstAt === undefined) return false;
    return now - this.#lastAt >= QUIET_MS || now - this.#firstAt >= Math.min(MAX_WAIT_MS, WAIT_FACTOR * lastReviewMs);
  }

  clear(): void {
    this.#firstAt = undefined;
  }
}
