import { ApiError } from "../api-error.ts";

export interface Backoff {
  readonly firstMs?: number;
  readonly factor?: number;
  readonly ceilingMs?: number;
}

/**
 * The wait before the next try, after `failures` in a row: it grows up to a ceiling, is spread at random so that a
 * fleet does not return at once, and is never less than the server asked for.
 */
export function backoffMs(
  failures: number,
  error?: unknown,
  { firstMs = 500, factor = 2, ceilingMs = 30_000 }: Backoff = {},
): number {
  const ceiling = Math.min(ceilingMs, firstMs * factor ** (failures - 1));
  const asked = error instanceof ApiError ? (error.retryAfterMs ?? 0) : 0;
  return asked + ceiling * (0.25 + 0.75 * Math.random());
}
