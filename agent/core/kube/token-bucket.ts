export class TokenBucket {
  #tokens: number;
  #countedAt: number | undefined;

  constructor(
    private readonly burst: number,
    private readonly refillMs: number,
  ) {
    this.#tokens = burst;
  }

  /** Takes a token and gives 0, or else gives the time until one is free beyond `reserve`. */
  take(now: number, reserve = 0): number {
    this.#refill(now);
    const lacking = reserve + 1 - this.#tokens;
    if (lacking > 0) return Math.ceil(lacking * this.refillMs);
    this.#tokens--;
    return 0;
  }

  /** Takes the next token, even one that is yet to come, and gives the time until it does. */
  book(now: number): number {
    this.#refill(now);
    this.#tokens--;
    return Math.ceil(Math.max(0, -this.#tokens) * this.refillMs);
  }

  #refill(now: number): void {
    this.#tokens = Math.min(this.burst, this.#tokens + (now - (this.#countedAt ?? now)) / this.refillMs);
    this.#countedAt = now;
  }
}
