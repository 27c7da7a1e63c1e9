import type { IncomingHttpHeaders } from "node:http";
import { Failure } from "../text/errors.ts";
import { quoted } from "../text/printable.ts";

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

const WRONG_SERVER = "check that this is the address of the API server, and not of a login page";

const REMEDIES = new Map([
  [401, "; the credentials are wrong or have expired"],
  [403, "; check the RBAC role and the admission policies for this user"],
]);

export function apiErrorFrom(status: number, body: string, headers: IncomingHttpHeaders): ApiError {
  const seconds = Number(headers["retry-after"] || Number.NaN);
  const detail = headers.location ? `a redirect to ${quoted(headers.location)}; ${WRONG_SERVER}` : statusMessage(body);
  return new ApiError(status, detail, seconds >= 0 ? Math.min(seconds, 300) * 1000 : undefined);
}

/** A reply, or a line of a watch. Whatever else answers at the address, such as a login page, is named. */
export function parseReply<Result>(text: string, server: string): Result {
  try {
    return JSON.parse(text);
  } catch {
    throw new Failure(`${server} answered with something that is not JSON: ${quoted(text.trim())}; ${WRONG_SERVER}`);
  }
}

function statusMessage(body: string): string {
  try {
    const { message } = JSON.parse(body);
    if (typeof message === "string") return message;
  } catch {
    // A proxy answers in plain text.
  }
  return body.trim().slice(0, 200).replace(/\s+/g, " ") || "no reason given";
}
