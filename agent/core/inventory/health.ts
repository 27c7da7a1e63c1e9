import { printable } from "../text/printable.ts";

/** The annotation in which the agent says whether it is doing its job. */
export const HEALTH = "hwlabel/health";

const VERSION = 1;

export interface AgentProblem {
  /**
   * - `scan`: something in sysfs cannot be read, so the labels that depend on it are held.
   * - `device-rules`: the DeviceRules cannot be read, so the labels that came from them are held.
   * - `config`: the config file is broken, so the last good one is in force.
   * - `label-limit`: labels are left out, because the Node has as many as the agent gives one.
   * - `denied`: the API server refuses a change.
   *
   * A reader must also take a cause that it does not know for a problem.
   */
  readonly cause: string;
  readonly message: string;
}

/** An expected name of which the Node has too few devices. */
export interface MissingName {
  readonly name: string;
  readonly expected: number;
  readonly present: number;
}

export interface Health {
  /** Empty if all is well. */
  readonly problems: readonly AgentProblem[];
  /** The names whose `.missing` label is left out at the label limit. */
  readonly missing: readonly MissingName[];
  /** The names in the Node's labels that a DeviceRule gave or extended. They are held if the rules cannot be read. */
  readonly deviceRules: readonly string[];
  /** The agent runs in a pod. If that pod has gone, the annotation is only what it left behind. */
  readonly inPod?: boolean;
}

/** An agent from before version 0.2 writes no such annotation, so "absent" does not mean that all is well. */
export function parseHealth(text: string | undefined): Health | "absent" | "damaged" | "newer" {
  if (text === undefined) return "absent";
  try {
    const { version, problems, missing = [], deviceRules = [], inPod } = JSON.parse(text);
    if (typeof version === "number" && version > VERSION) return "newer";
    const isWhole = problems.every(isProblem) && missing.every(isMissingName) && deviceRules.every(isText);
    return version === VERSION && isWhole ? { problems, missing, deviceRules, inPod: inPod === true } : "damaged";
  } catch {
    return "damaged";
  }
}

export function formatHealth({ problems, missing, deviceRules, inPod }: Health): string {
  const json = JSON.stringify({
    version: VERSION,
    problems,
    missing: missing.length > 0 ? missing : undefined,
    deviceRules: deviceRules.length > 0 ? deviceRules : undefined,
    inPod: inPod || undefined,
  });
  return printable(json);
}

function isProblem({ cause, message }: Record<string, unknown>): boolean {
  return isText(cause) && isText(message);
}

function isMissingName({ name, expected, present }: Record<string, unknown>): boolean {
  return isText(name) && Number.isSafeInteger(expected) && Number.isSafeInteger(present);
}

function isText(value: unknown): boolean {
  return typeof value === "string";
}
