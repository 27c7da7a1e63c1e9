import { ApiError } from "./api-error.ts";

export interface BackoffSteps {
  readonly firstMs?: number;
  readonly factor?: number;
  readonly ceilingMs?: number;
  /** False for exact waits. */
  readonly jitter?: boolean;
}

/** Counts the failures in a row of one job, and says when to try it again. Times are on the caller's monotonic clock. */
export class Backoff {
  #failures = 0;
  #retryAt: number | undefined;

  constructor(private readonly steps: BackoffSteps = {}) {}

  get failures(): number {
    return this.#failures;
  }

  /** Undefined unless the last try failed. */
  get retryAt(): number | undefined {
    return this.#retryAt;
  }

  isWaiting(now: number): boolean {
    return this.#retryAt !== undefined && now < this.#retryAt;
  }

  /** Records a failure, and returns the time of the next try. With a `now` of 0, that is the wait. */
  fail(now: number, error?: unknown): number {
    const { firstMs = 500, factor = 2, ceilingMs = 30_000, jitter = true } = this.steps;
    const stepMs = Math.min(ceilingMs, firstMs * factor ** this.#failures);
    // Spread at random, so that a fleet does not return all at once.
    const waitMs = jitter ? stepMs * (0.25 + 0.75 * Math.random()) : stepMs;
    const askedByServerMs = error instanceof ApiError ? (error.retryAfterMs ?? 0) : 0;
    this.#failures += 1;
    this.#retryAt = now + askedByServerMs + waitMs;
    return this.#retryAt;
  }

  /** Allows the next try at once. If that fails too, the wait grows as usual. */
  cutShort(): void {
    this.#retryAt = undefined;
  }

  reset(): void {
    this.#failures = 0;
    this.#retryAt = undefined;
  }
}
