/** In the order in which they are shown: a cause comes before what follows from it. */
export const PROBLEM_KINDS = [
  "unreadable",
  "stale",
  "no-agent",
  "no-plugin",
  "not-ready",
  "bad-annotation",
  "bad-rule",
  "unmatched-rule",
  "missing",
  "unusable",
  "not-offered",
  "device-left",
  "device-replaced",
  "device-unreachable",
  "device-unusable",
  "device-in-doubt",
  "pod-waiting",
] as const;

export interface Problem {
  readonly kind: (typeof PROBLEM_KINDS)[number];
  readonly node?: string;
  readonly namespace?: string;
  readonly pod?: string;
  /** A device's name, a DeviceRule, or a resource that could not be read. */
  readonly name?: string;
  readonly message: string;
  readonly remedy: string;
  /** Problems of one kind that agree in this are folded into one line. It is not printed. */
  readonly foldKey?: string;
}
