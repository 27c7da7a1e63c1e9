import { ApiError } from "./api-error.ts";

/**
 * The wait before the next try, after `failures` in a row: it doubles up to a ceiling, is spread at random so that a
 * fleet does not return at once, and is never less than the server asked for.
 */
export function backoffMs(failures: number, error?: unknown, firstMs = 500, ceilingMs = 30_000): number {
  const ceiling = Math.min(ceilingMs, firstMs * 2 ** (failures - 1));
  const asked = error instanceof ApiError ? (error.retryAfterMs ?? 0) : 0;
  return asked + ceiling * (0.25 + 0.75 * Math.random());
}
