import { type Pod, type PodSpec, type PodTerm, REQUIRED, type Toleration } from "../../kube/types.ts";
import { type Labels, type Requirement, requirementsOf } from "../../labels/selector.ts";
import { listedKindOf, type OwnerKind, POD_SPEC, unlistedIn } from "./allowlist.ts";
import { type Intern, notInterned } from "./intern.ts";
import { type Placement, placementOf } from "./placement.ts";
import { controllerOf, exemptionOf, isOptedIn, referenceTo, workloadOf } from "./pod.ts";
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
  /** Kept only for a StatefulSet's pod. Others change it often, and each change would cost a review. */
  readonly ready: boolean | undefined;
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
  readonly priority: number;
  /** If it fits nowhere, the scheduler evicts pods of a lower priority for it. */
  readonly preempts: boolean;
  /** A field of its spec that is not on the allowlist. */
  readonly unlisted: string | undefined;
}

export interface Origin {
  /** Its controller's uid. */
  readonly owner?: string;
  /** Absent for a controller that is not on the allowlist. */
  readonly ownerKind?: OwnerKind;
  /** Such as `deployment/web`. */
  readonly workload?: string;
  /** Why it must not be evicted, as in "it ...". */
  readonly exemption?: string;
  /** It has `hwlabel/follow: "true"`, which waives the checks that cannot be made. */
  readonly optedIn: boolean;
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

export function podFactsOf(pod: Pod, intern: Intern = notInterned): PodFacts {
  const { metadata, spec, status } = pod;
  const controller = controllerOf(metadata);
  const ownerKind = controller && listedKindOf(controller);
  const workload = workloadOf(metadata);
  const needs = intern(needsOf(pod));
  const deviceClaims = orNothing(deviceClaimsOf(pod));
  const hasDevices = deviceClaims.length > 0 || Object.keys(needs.requests).some(isExtended);
  return {
    namespace: metadata.namespace ?? "",
    name: metadata.name,
    uid: metadata.uid ?? "",
    nodeName: spec.nodeName,
    nominatedNode: spec.nodeName ? undefined : status?.nominatedNodeName,
    terminating: metadata.deletionTimestamp !== undefined,
    ready: ownerKind === "StatefulSet" ? isReady(pod) : undefined,
    startTime: hasDevices ? status?.startTime : undefined,
    labels: intern(metadata.labels ?? {}),
    needs,
    origin: intern({
      owner: controller?.uid,
      ownerKind,
      workload: workload && referenceTo(workload),
      exemption: exemptionOf(pod),
      optedIn: isOptedIn(pod),
      indexFailures: Number(metadata.annotations?.["batch.kubernetes.io/job-index-failure-count"]) || undefined,
    }),
    volumeClaims: orNothing(
      spec.volumes?.map((volume) => volume.persistentVolumeClaim?.claimName).filter((name) => name !== undefined),
    ),
    deviceClaims,
    unhealthy: orNothing(
      status?.containerStatuses
        ?.flatMap((container) => container.allocatedResourcesStatus ?? [])
        .filter(({ resources }) => resources?.some(({ health }) => health === "Unhealthy"))
        .map(({ name }) => name),
    ),
  };
}

/** Most pods' lists are empty, and sharing one saves memory. */
function orNothing<Item>(items: readonly Item[] | undefined): readonly Item[] {
  return items?.length ? items : NOTHING;
}

function isReady({ status }: Pod): boolean {
  return status?.conditions?.some((condition) => condition.type === "Ready" && condition.status === "True") ?? false;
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
  const { affinity, tolerations = [], volumes = [], priority = 0, preemptionPolicy } = pod.spec;
  const groupsOf = (terms: readonly PodTerm[] | null | undefined): PodGroup[] =>
    (terms ?? []).map((term) => groupOf(term, pod.metadata.namespace ?? ""));
  return {
    placement: placementOf(pod.spec),
    tolerations,
    requests: requestsOf(pod),
    ports: portsOf(pod.spec),
    affinity: groupsOf(affinity?.podAffinity?.[REQUIRED]),
    antiAffinity: groupsOf(affinity?.podAntiAffinity?.[REQUIRED]),
    spread: spreadOf(pod),
    hostPaths: volumes.map(({ hostPath }) => hostPath?.path).filter((path) => path !== undefined),
    priority,
    preempts: preemptionPolicy !== "Never",
    unlisted: unlistedIn(pod.spec, POD_SPEC),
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
