import type { DeviceMatcher } from "./device-matcher.ts";

/** Hardware that a pod was placed for, and that it may no longer have. It matches the devices in question. */
export interface Loss extends DeviceMatcher {
  readonly state:
    | "left"
    | "replaced" // It has left, and the node has a free device of the same name.
    | "stale" // It was replugged, and a running container can no longer reach it.
    | "unusable" // It is plugged in, but the plugin reports a problem with it.
    | "doubt"; // The node no longer shows it, but it may not have left.
  /** Completes "the node no longer has ...". */
  readonly what: string;
  /** The whole finding, as a sentence with no full stop. */
  readonly summary: string;
  /** Set in the states `unusable` and `doubt`, in which a pod is never evicted. */
  readonly doubt?: Doubt;
  /** What does not agree with the plugin's report yet, as a clause. An eviction waits for that. */
  readonly unconfirmed?: string;
}

/** Why a device may not have left. */
export interface Doubt {
  readonly cause: "no-agent" | "not-left" | "unusable";
  /** Completes "but ...". */
  readonly text: string;
  readonly remedy?: string;
}
