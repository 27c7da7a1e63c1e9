import { createHash } from "node:crypto";
import { printable } from "../../text/printable.ts";
import { ApiError } from "../api-error.ts";
import type { ApiClient } from "../client.ts";

export type InvolvedObject =
  | { readonly kind: "Node"; readonly name: string }
  | { readonly kind: "Pod"; readonly namespace: string; readonly name: string; readonly uid: string };

export interface EventRecord {
  readonly type: "Normal" | "Warning";
  readonly reason: string;
  readonly message: string;
  /** When it happened, in RFC 3339; by default now. */
  readonly at?: string;
  /** Notices of one subject, reason and key are one Event, so that a retry or a restart cannot repeat it. */
  readonly key?: string;
}

/** The one writer of Events. It makes one request, and leaves retries to the caller. */
export async function recordEvent(
  client: Pick<ApiClient, "request">,
  component: string,
  subject: InvolvedObject,
  { type, reason, message, at = new Date().toISOString(), key }: EventRecord,
): Promise<void> {
  // A Node's Events live in `default`, and `kubectl describe node` finds them by its name given as its UID.
  const isNode = subject.kind === "Node";
  const involvedObject = { apiVersion: "v1", uid: subject.name, ...subject };
  const stem = `${subject.name.slice(0, 50).replace(/[.-]+$/, "")}-`;
  const digest = createHash("sha256").update(JSON.stringify([involvedObject.uid, reason, key]));
  const body = {
    metadata: key === undefined ? { generateName: stem } : { name: stem + digest.digest("hex").slice(0, 16) },
    involvedObject,
    source: { component, host: isNode ? subject.name : undefined },
    ...{ type, reason, message: printable(message), firstTimestamp: at, lastTimestamp: at, count: 1 },
  };
  try {
    const path = `/api/v1/namespaces/${isNode ? "default" : subject.namespace}/events`;
    await client.request("POST", path, { body, retry: false });
  } catch (error) {
    if (key === undefined || !(error instanceof ApiError && error.status === 409)) throw error;
  }
}
