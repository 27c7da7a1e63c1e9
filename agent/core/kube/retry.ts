import { codeOf } from "../text/errors.ts";
import { ApiError } from "./api-error.ts";
import { backoffMs } from "./backoff.ts";
import { Refused } from "./transport/connection.ts";
import { ConnectionFailure } from "./transport/dial.ts";

// As many as kubectl makes.
const MAX_RETRIES = 10;
const MAX_RETRIES_AFTER_HANG_UP = 3;

/**
 * The wait before a request that failed with `error`, and before that with `earlier`, is sent again; nothing if it must
 * not be. Without `retry`, only a request that the server did not handle is.
 */
export function retryDelayMs(
  error: unknown,
  earlier: readonly unknown[],
  method: string,
  retry: boolean,
): number | undefined {
  const cause = error instanceof ConnectionFailure ? error.cause : undefined;
  if (earlier.length >= MAX_RETRIES) return undefined;
  if (cause instanceof Refused) return backoffMs(earlier.length + 1, error, { firstMs: 20, ceilingMs: 2000 });
  if (!retry) return undefined;
  // The next try has a fresh credential.
  if (isUnauthorized(error)) return earlier.some(isUnauthorized) ? undefined : 0;
  if (error instanceof ApiError) return error.status === 429 || error.status >= 500 ? error.retryAfterMs : undefined;
  // A write may have been applied.
  const hungUp = method === "GET" && /^(ECONNRESET|EPIPE|ERR_HTTP2_(STREAM|SESSION)_ERROR)$/.test(codeOf(cause) ?? "");
  return hungUp && earlier.length < MAX_RETRIES_AFTER_HANG_UP ? backoffMs(earlier.length + 1) : undefined;
}

function isUnauthorized(error: unknown): boolean {
  return error instanceof ApiError && error.status === 401;
}
