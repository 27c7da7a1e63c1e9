import { Failure } from "../text/errors.ts";

/** The API server answered, and not with success. */
export class ApiError extends Failure {
  constructor(
    readonly status: number,
    /** The server's own words. */
    readonly detail: string,
    readonly retryAfterMs?: number,
  ) {
    super(`the API server answered ${status}: ${detail}${REMEDIES.get(status) ?? ""}`);
  }
}

const REMEDIES = new Map([
  [401, "; the credentials are wrong or have expired"],
  [403, "; check the RBAC role and the admission policies for this user"],
]);

export function apiErrorFrom(status: number, body: string, retryAfter: string | undefined): ApiError {
  const seconds = Number(retryAfter);
  return new ApiError(status, statusMessage(body), seconds > 0 ? Math.min(seconds, 300) * 1000 : undefined);
}

function statusMessage(body: string): string {
  try {
    const { message } = JSON.parse(body);
    if (typeof message === "string") return message;
  } catch {
    // A proxy answers in plain text.
  }
  return body.trim().slice(0, 200) || "no reason given";
}
