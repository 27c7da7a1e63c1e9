const QUIET_MS = 250;
// The dearer a review, the longer it is worth waiting for the end of a burst. A small cluster hardly waits.
const WAIT_FACTOR = 30;
// A busy cluster changes all the time. Resting this many times as long as the work took bounds the CPU that it gets.
const REST_FACTOR = 4;
const MAX_WAIT_MS = 10_000;

/** What a review has left to do. */
export type Leftover =
  | "nothing"
  | "pods" // It ran out of time.
  | "replacements"; // Room is reserved for a new pod, and a reservation can run out with no change in the cluster.

/** Says when to judge the pods again. A burst of changes is judged once, when it pauses or has gone on for too long. */
export class ReviewPacer {
  #firstChangeAt: number | undefined;
  #lastChangeAt = 0;
  #beganAt = 0;
  #endedAt = 0;
  #leftover: Leftover = "nothing";

  noteChange(now: number): void {
    this.#firstChangeAt ??= now;
    this.#lastChangeAt = now;
  }

  isDue(now: number): boolean {
    const rested = restedAt(this.#beganAt, this.#endedAt);
    if (now < rested) return false;
    if (this.#leftover === "pods") return true;
    if (this.#leftover === "replacements" && now >= rested + MAX_WAIT_MS) return true;
    if (this.#firstChangeAt === undefined) return false;
    const patienceMs = Math.min(MAX_WAIT_MS, WAIT_FACTOR * (this.#endedAt - this.#beganAt));
    return now - this.#lastChangeAt >= QUIET_MS || now - this.#firstChangeAt >= patienceMs;
  }

  begin(now: number): void {
    this.#beganAt = now;
    // The rest of an unfinished review does not look at what has changed for the pods before it.
    if (this.#leftover !== "pods") this.#firstChangeAt = undefined;
  }

  end(now: number, leftover: Leftover): void {
    this.#endedAt = now;
    this.#leftover = leftover;
  }
}

/** The earliest time at which to judge again, after a judgement that took from `beganAt` to `endedAt`. */
export function restedAt(beganAt: number, endedAt: number): number {
  return endedAt + Math.min(MAX_WAIT_MS, REST_FACTOR * (endedAt - beganAt));
}
