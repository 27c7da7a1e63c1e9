import type { LabelSelector, Labels } from "../../../core/labels/selector.ts";
import type { Rollout } from "../edits/rollout.ts";
import type { Path } from "../yaml/data.ts";
import { locationOf } from "../yaml/manifest.ts";
import type { ManifestObject } from "./objects.ts";
import type { OptionEdit, OptionsMapping } from "./options.ts";

/** The pods to pin: those of a workload, of a chart's controller, or of whatever --path names. */
export interface Target {
  readonly resource: ManifestObject;
  /** For messages. */
  readonly title: string;
  /** What holds, or will hold, `affinity`. */
  readonly pod: OptionsMapping;
  readonly containers: readonly TargetContainer[];
  /** The paths of the host that the pods have as volumes. */
  readonly hostPaths: readonly string[];
  readonly rollout?: Rollout;
  /** Whether the file is laid over another, as a Kustomize patch or a second values file is. */
  readonly isPatch: boolean;
  /** What selects the pods, and their labels, if the file says. */
  readonly replicas: () => Replicas | undefined;
  readonly warnings?: readonly string[];
}

export interface TargetContainer extends OptionsMapping {
  readonly name: string;
  readonly isInit?: boolean;
}

export interface Replicas {
  readonly selector: LabelSelector;
  readonly labels: Labels;
}

/** Which pods of a file to pin, and what of them. */
export interface Choice {
  readonly path?: Path;
  readonly name?: string;
  readonly controller?: string;
  /** The key that the edit is for, and that --path may end in to have what is missing created. */
  readonly key: "affinity" | "resources";
  /** The lists that the edit adds to, below `affinity`. */
  readonly lists: readonly Path[];
}

/** What one part of a request does to a target. */
export interface Change {
  /** What holds afterwards, as in "requires hwlabel/zigbee". */
  readonly state: string;
  readonly edits: readonly OptionEdit[];
  readonly warnings: readonly string[];
  /** What the change may have made needless. */
  readonly leftovers?: readonly string[];
}

/** How an error about a target begins. */
export function headingOf({ resource, title, pod }: Target, path: Path = [...pod.path, "affinity"]): string {
  return `${locationOf(resource.manifest, path)}: ${title}`;
}
