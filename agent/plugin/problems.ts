import type { Status } from "../core/telemetry/status.ts";

/** Logs what is new, and puts it into `hwlabel/allocations` until a later call for the same cause has no message. */
export function reportProblems(status: Status, cause: string, messages: readonly string[]): void {
  status.logOnce(cause, "error", messages);
  status.setProblem(cause, messages.length > 0 ? messages.join("; ") : undefined);
}
