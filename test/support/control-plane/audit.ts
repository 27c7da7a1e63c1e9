import { readFileSync } from "node:fs";
import { waitFor } from "../wait.ts";

export const COMPONENT_GROUP = "test:components";

export const AUDIT_POLICY = {
  apiVersion: "audit.k8s.io/v1",
  kind: "Policy",
  rules: [
    { level: "None", users: ["system:apiserver"] },
    { level: "Request", resources: [{ group: "", resources: ["nodes", "nodes/status", "events", "pods/eviction"] }] },
    { level: "None", userGroups: [COMPONENT_GROUP, "system:nodes"] },
    { level: "Request" },
  ],
};

export interface AuditEntry {
  user: string;
  verb: string;
  /** Such as `nodes` or `pods/eviction`; none for a path like /version. */
  resource: string | undefined;
  name: string | undefined;
  namespace: string | undefined;
  uri: string;
  userAgent: string;
  /** None if the server was killed before it answered. */
  code: number | undefined;
  // biome-ignore lint/suspicious/noExplicitAny: any Kubernetes object or patch
  body: any;
  /** A create, update, patch or delete that is no dry run, whether or not it succeeded. */
  write: boolean;
  /** Milliseconds since the epoch. */
  receivedAt: number;
}

/**
 * One entry per request, in order of arrival. The server logs a request before it acts on it, so none that has had any
 * effect can be missing; the outcome is logged after the reply, and is waited for unless that server has since stopped.
 */
export async function readAudit(file: string, runningSince: () => number) {
  const arrived = latestEvents(file).length;
  return waitFor("the audit log to record every outcome", () => {
    const entries = latestEvents(file).slice(0, arrived).map(toEntry);
    return entries.every(({ code, receivedAt }) => code !== undefined || receivedAt < runningSince()) && entries;
  }) as Promise<AuditEntry[]>;
}

function latestEvents(file: string) {
  // What follows the last newline is still being written.
  const lines = readFileSync(file, "utf8").split("\n").slice(0, -1);
  return [...new Map(lines.map((line) => JSON.parse(line)).map((event) => [event.auditID, event])).values()];
}

function toEntry(event: ReturnType<typeof latestEvents>[number]): AuditEntry {
  const { resource, subresource, name, namespace } = event.objectRef ?? {};
  return {
    user: event.user.username ?? "",
    verb: event.verb,
    resource: subresource ? `${resource}/${subresource}` : resource,
    name,
    namespace,
    uri: event.requestURI,
    userAgent: event.userAgent ?? "",
    code: event.responseStatus?.code,
    body: event.requestObject,
    write: /^(create|update|patch|delete)/.test(event.verb) && !/[?&]dryRun=All/.test(event.requestURI),
    receivedAt: Date.parse(event.requestReceivedTimestamp),
  };
}
