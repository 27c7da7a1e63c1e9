import { type Pod, type PodSpec, type PodTerm, REQUIRED, type Toleration } from "../../kube/types.ts";
import { type Labels, type Requirement, requirementsOf } from "../../labels/selector.ts";
import { type Intern, notInterned } from "./intern.ts";
import { type Placement, placementOf } from "./placement.ts";
import { controllerOf, exemptionOf, isOptedIn, millisecondsOf, referenceTo, workloadOf } from "./pod.ts";
import { type Amounts, isExtended, isSidecar, requestsOf } from "./resources.ts";

/** The fields of a pod that are cached. */
export interface PodFacts {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly nodeName: string | undefined;
  /** The node on which the scheduler is preempting pods for it. */
  readonly nominatedNode: string | undefined;
  readonly terminating: boolean;
  /** When it was scheduled, in milliseconds. */
  readonly since: number;
  /** When the kubelet started it. Kept only for a pod that asks for a device. */
  readonly startTime: string | undefined;
  readonly labels: Labels;
  readonly needs: Needs;
  readonly origin: Origin;
  /** The names of its PersistentVolumeClaims. */
  readonly volumeClaims: readonly string[];
  readonly deviceClaims: readonly DeviceClaim[];
  /** The resources of which the kubelet says that the pod's own device is unhealthy. */
  readonly unhealthy: readonly string[];
}

/** What a pod asks of a node. Replicas have the same. */
export interface Needs {
  readonly placement: Placement;
  readonly tolerations: readonly Toleration[];
  readonly requests: Amounts;
  readonly ports: readonly HostPort[];
  readonly affinity: readonly PodGroup[];
  readonly antiAffinity: readonly PodGroup[];
  readonly spread: readonly Spread[];
  readonly hostPaths: readonly string[];
  readonly csiDrivers: readonly string[];
  /** Features whose effect on scheduling is not judged, each completing "it ...". */
  readonly unknowns: readonly string[];
}

export interface Origin {
  /** Its controller's uid and kind. */
  readonly owner?: string;
  readonly ownerKind?: string;
  /** Such as `deployment/web`. */
  readonly workload?: string;
  /** Why it must not be evicted, as in "it ...". */
  readonly exemption?: string;
  /** It has `hwlabel/follow: "true"`, which waives the checks that cannot be made. */
  readonly optedIn: boolean;
  /** Its `restartPolicy` is not `Always`, so its controller may not replace it. */
  readonly runsOnce: boolean;
  /** How often its index has failed, in a Job with `backoffLimitPerIndex`. */
  readonly indexFailures?: number;
}

export interface HostPort {
  readonly port: number;
  readonly protocol: string;
  /** Absent for every address. */
  readonly address?: string;
}

/** The pods that a term of affinity or spread counts, and the node label by which it groups them. */
export interface PodGroup {
  readonly topologyKey: string;
  /** Absent for no pod at all. */
  readonly selector?: readonly Requirement[];
  readonly namespaces: readonly string[];
  readonly namespaceSelector?: readonly Requirement[];
}

export interface Spread extends PodGroup {
  readonly maxSkew: number;
  readonly minDomains: number;
  readonly honoursAffinity: boolean;
  readonly honoursTaints: boolean;
}

export interface DeviceClaim {
  /** The ResourceClaim, once there is one. */
  readonly claim?: string;
  readonly template?: string;
  /** Set on the claim that the scheduler made for extended resources: their names. */
  readonly resources?: readonly string[];
}

const NOTHING: readonly never[] = [];
const KNOWN_VOLUMES = new Set([
  ...["configMap", "secret", "projected", "downwardAPI", "emptyDir", "image", "nfs"],
  ...["hostPath", "persistentVolumeClaim", "csi"],
]);

export function podFactsOf(pod: Pod, intern: Intern = notInterned): PodFacts {
  const { metadata, spec, status } = pod;
  const [controller, workload] = [controllerOf(metadata), workloadOf(metadata)];
  const scheduled = status?.conditions?.find(({ type }) => type === "PodScheduled");
  const orNothing = <Item>(items: Item[] | undefined): readonly Item[] => (items?.length ? items : NOTHING);
  const [needs, deviceClaims] = [intern(needsOf(pod)), orNothing(deviceClaimsOf(pod))];
  const hasDevices = deviceClaims.length > 0 || Object.keys(needs.requests).some(isExtended);
  return {
    namespace: metadata.namespace ?? "",
    name: metadata.name,
    uid: metadata.uid ?? "",
    nodeName: spec.nodeName,
    nominatedNode: spec.nodeName ? undefined : status?.nominatedNodeName,
    terminating: metadata.deletionTimestamp !== undefined,
    since: millisecondsOf(scheduled?.lastTransitionTime ?? metadata.creationTimestamp),
    startTime: hasDevices ? status?.startTime : undefined,
    labels: intern(metadata.labels ?? {}),
    needs,
    origin: intern({
      owner: controller?.uid,
      ownerKind: controller?.kind,
      workload: workload && referenceTo(workload),
      exemption: exemptionOf(pod),
      optedIn: isOptedIn(pod),
      runsOnce: (spec.restartPolicy ?? "Always") !== "Always",
      indexFailures: Number(metadata.annotations?.["batch.kubernetes.io/job-index-failure-count"]) || undefined,
    }),
    volumeClaims: orNothing(spec.volumes?.flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? [])),
    deviceClaims,
    unhealthy: orNothing(
      status?.containerStatuses
        ?.flatMap((container) => container.allocatedResourcesStatus ?? [])
        .filter(({ resources }) => resources?.some(({ health }) => health === "Unhealthy"))
        .map(({ name }) => name),
    ),
  };
}

function deviceClaimsOf({ spec, status }: Pod): DeviceClaim[] {
  const claims = (spec.resourceClaims ?? []).map(({ name, resourceClaimName, resourceClaimTemplateName }) => ({
    claim: resourceClaimName ?? status?.resourceClaimStatuses?.find((each) => each.name === name)?.resourceClaimName,
    template: resourceClaimTemplateName,
  }));
  if (!status?.extendedResourceClaimStatus) return claims;
  const { resourceClaimName: claim, requestMappings } = status.extendedResourceClaimStatus;
  return [...claims, { claim, resources: requestMappings.map(({ resourceName }) => resourceName) }];
}

/** The extended resources that a scheduled pod has from a device plugin, and not through DRA. */
export function pluginResourcesOf({ needs, deviceClaims }: PodFacts): string[] {
  const isClaimed = (name: string): boolean => deviceClaims.some(({ resources }) => resources?.includes(name));
  return Object.keys(needs.requests).filter((name) => isExtended(name) && !isClaimed(name));
}

function needsOf(pod: Pod): Needs {
  const { affinity, tolerations = [], volumes = [], schedulerName = "default-scheduler" } = pod.spec;
  const groupsOf = (terms: readonly PodTerm[] | null | undefined): PodGroup[] =>
    (terms ?? []).map((term) => groupOf(term, pod.metadata.namespace ?? ""));
  const unknowns = volumes.flatMap((volume) => {
    const kind = Object.keys(volume).find((field) => field !== "name" && !KNOWN_VOLUMES.has(field));
    return kind ? [`has the ${kind} volume ${volume.name}`] : [];
  });
  if (schedulerName !== "default-scheduler") unknowns.push(`is placed by the scheduler ${schedulerName}`);
  return {
    placement: placementOf(pod.spec),
    tolerations,
    requests: requestsOf(pod),
    ports: portsOf(pod.spec),
    affinity: groupsOf(affinity?.podAffinity?.[REQUIRED]),
    antiAffinity: groupsOf(affinity?.podAntiAffinity?.[REQUIRED]),
    spread: spreadOf(pod),
    hostPaths: volumes.flatMap(({ hostPath }) => hostPath?.path ?? []),
    csiDrivers: volumes.flatMap(({ csi }) => csi?.driver ?? []),
    unknowns,
  };
}

function portsOf({ containers = [], initContainers = [] }: PodSpec): HostPort[] {
  return [...initContainers.filter(isSidecar), ...containers]
    .flatMap(({ ports = [] }) => ports)
    .flatMap(({ hostPort: port, protocol = "TCP", hostIP }) =>
      port ? [{ port, protocol, address: hostIP && hostIP !== "0.0.0.0" ? hostIP : undefined }] : [],
    );
}

/** The API server has merged `matchLabelKeys` into the selector already. */
function groupOf({ topologyKey, labelSelector, namespaces, namespaceSelector }: PodTerm, own: string): PodGroup {
  return {
    topologyKey,
    selector: labelSelector ? requirementsOf(labelSelector) : undefined,
    namespaces: namespaces?.length || namespaceSelector ? (namespaces ?? []) : [own],
    namespaceSelector: namespaceSelector ? requirementsOf(namespaceSelector) : undefined,
  };
}

function spreadOf({ metadata: { namespace = "", labels = {} }, spec }: Pod): Spread[] {
  return (spec.topologySpreadConstraints ?? [])
    .filter(({ whenUnsatisfiable }) => whenUnsatisfiable === "DoNotSchedule")
    .map(({ topologyKey, labelSelector, matchLabelKeys = [], maxSkew, minDomains = 1, ...policies }) => {
      const own = requirementsOf({ matchLabels: labels }).filter(({ key }) => matchLabelKeys.includes(key));
      return {
        topologyKey,
        selector: labelSelector ? [...requirementsOf(labelSelector), ...own] : undefined,
        namespaces: [namespace],
        maxSkew,
        minDomains,
        honoursAffinity: policies.nodeAffinityPolicy !== "Ignore",
        honoursTaints: policies.nodeTaintsPolicy === "Honor",
      };
    });
}
