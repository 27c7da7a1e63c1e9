// Each step of a pass has a deadline far below this, and a scan wakes every loop at least every five minutes.
const STUCK_MS = 10 * 60_000;

/** Runs one pass at a time. The first wake runs at once, and later ones fold into one more pass. */
export class Loop {
  #running = false;
  #again = false;
  #timer: NodeJS.Timeout | undefined;
  #progressAt = performance.now();

  constructor(
    /** Gives the time of the next pass, if it wants one without a wake. */
    private readonly pass: () => Promise<number | undefined>,
    private readonly onCrash: (error: unknown) => void,
    private readonly signal: AbortSignal,
  ) {
    signal.addEventListener("abort", () => clearTimeout(this.#timer));
  }

  readonly wake = (): void => {
    this.#again = true;
    if (!this.#running) void this.#drain();
  };

  get alive(): boolean {
    return performance.now() - this.#progressAt < STUCK_MS;
  }

  async #drain(): Promise<void> {
    this.#running = true;
    clearTimeout(this.#timer);
    let nextAt: number | undefined;
    while (this.#again && !this.signal.aborted) {
      this.#again = false;
      try {
        nextAt = await this.pass();
        this.#progressAt = performance.now();
      } catch (error) {
        this.onCrash(error);
        nextAt = performance.now() + 30_000;
      }
    }
    this.#running = false;
    // A timer may fire a millisecond early, which would cost a pass for nothing.
    if (nextAt !== undefined && !this.signal.aborted)
      this.#timer = setTimeout(this.wake, Math.max(0, nextAt - performance.now()) + 2);
  }
}
