import type { CsiNode, PersistentVolume, PersistentVolumeClaim } from "../../kube/types.ts";
import type { Requirement } from "../../labels/selector.ts";
import type { Intern } from "./intern.ts";
import { type Placement, placementOfTerms } from "./placement.ts";

export interface VolumeFacts {
  /** The nodes that can reach it; absent for all. */
  readonly placement?: Placement;
  /** The same, as older provisioners say it: in labels on the volume. */
  readonly zones: readonly Requirement[];
  /** It can be attached to only one node at a time. */
  readonly exclusive: boolean;
  readonly csiDriver?: string;
  /** A path that is not tied to a node, and so means something else on each. */
  readonly hostPath?: string;
  /** False for a kind of volume whose limits are not judged. */
  readonly known: boolean;
}

/** How many volumes each CSI driver of a node can attach; null for any number. */
export type DriverLimits = Readonly<Record<string, number | null>>;

const ZONE_KEY = /^(topology|failure-domain\.beta)\.kubernetes\.io\/(zone|region)$/;

export function volumeFactsOf({ metadata, spec }: PersistentVolume, intern: Intern): VolumeFacts {
  const terms = spec.nodeAffinity?.required?.nodeSelectorTerms;
  return intern({
    placement: terms && placementOfTerms(terms),
    zones: Object.entries(metadata.labels ?? {})
      .filter(([key]) => isZoneKey(key))
      .map(([key, value]) => ({ key, operator: "In", values: value.split("__") })),
    exclusive: !spec.nfs && !spec.accessModes?.some((mode) => mode.endsWith("Many")),
    csiDriver: spec.csi?.driver,
    hostPath: terms ? undefined : spec.hostPath?.path,
    known: Boolean(spec.csi ?? spec.local ?? spec.nfs ?? spec.hostPath),
  });
}

export function isZoneKey(key: string): boolean {
  return ZONE_KEY.test(key);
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
