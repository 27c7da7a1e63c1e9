import { test } from "vitest";
import { showProgress } from "./control-plane/cache.ts";

export type Step = (name: string, work: () => Promise<unknown>) => Promise<void>;

const SCENARIO_TIMEOUT_MS = 30 * 60_000;

/**
 * One test that is made of named steps, each of which builds on those before it. This lets many checks share a
 * guest, which is slow to boot. The first step that fails ends the scenario, and the error names that step.
 */
export function scenario(title: string, story: (step: Step) => Promise<unknown>) {
  test(title, { timeout: SCENARIO_TIMEOUT_MS }, () => story(runStep));
}

async function runStep(name: string, work: () => Promise<unknown>) {
  const began = performance.now();
  try {
    await work();
  } catch (error) {
    (error as Error).message = `in the step "${name}": ${(error as Error).message}`;
    throw error;
  }
  showProgress(`  ✓ ${name} (${Math.round((performance.now() - began) / 1000)} s)`);
}
