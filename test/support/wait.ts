import { setTimeout as sleep } from "node:timers/promises";

/** Resolves with the first truthy result. A check that throws counts as not yet, so it may hold assertions. */
export async function waitFor<T>(what: string, check: () => T | Promise<T>, timeoutMs = 60_000) {
  const deadline = performance.now() + timeoutMs;
  let cause: unknown;
  for (let pause = 10; ; pause = Math.min(pause * 1.5, 250)) {
    try {
      const result = await check();
      if (result) return result;
      cause = undefined;
    } catch (error) {
      cause = error;
    }
    if (performance.now() > deadline) throw new Error(`timed out waiting for ${what}`, { cause });
    await sleep(pause);
  }
}
