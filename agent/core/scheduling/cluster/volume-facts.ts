import type { CsiNode, PersistentVolume, PersistentVolumeClaim } from "../../kube/types.ts";
import { PERSISTENT_VOLUME_SPEC, unlistedIn } from "./allowlist.ts";
import type { Intern } from "./intern.ts";
import { type Placement, placementOfTerms } from "./placement.ts";

export interface VolumeFacts {
  /** The nodes that can reach it; absent for all. */
  readonly placement?: Placement;
  /** It can be attached to only one node at a time. */
  readonly exclusive: boolean;
  readonly csiDriver?: string;
  /** A path that is not tied to a node, and so means something else on each. */
  readonly hostPath?: string;
  /** A field or label of it that is not judged. */
  readonly unlisted?: string;
}

/** How many volumes each CSI driver of a node can attach; null for any number. */
export type DriverLimits = Readonly<Record<string, number | null>>;

// Older provisioners say in these labels which nodes can reach a volume.
const ZONE_KEY = /^(topology|failure-domain\.beta)\.kubernetes\.io\/(zone|region)$/;

export function volumeFactsOf({ metadata, spec }: PersistentVolume, intern: Intern): VolumeFacts {
  const terms = spec.nodeAffinity?.required?.nodeSelectorTerms;
  const zoneLabel = Object.keys(metadata.labels ?? {}).find((key) => ZONE_KEY.test(key));
  return intern({
    placement: terms && placementOfTerms(terms),
    exclusive: !spec.nfs && !spec.accessModes?.some((mode) => mode.endsWith("Many")),
    csiDriver: spec.csi?.driver,
    hostPath: terms ? undefined : spec.hostPath?.path,
    unlisted: unlistedIn(spec, PERSISTENT_VOLUME_SPEC) ?? (zoneLabel && `the label ${zoneLabel}`),
  });
}

/** No new pod can use a claim that is being deleted. */
export function boundVolumeOf({ metadata, spec }: PersistentVolumeClaim): string | undefined {
  return metadata.deletionTimestamp ? undefined : spec.volumeName;
}

export function driverLimitsOf({ spec }: CsiNode, intern: Intern): DriverLimits {
  return intern(
    Object.fromEntries((spec.drivers ?? []).map(({ name, allocatable }) => [name, allocatable?.count ?? null])),
  );
}
