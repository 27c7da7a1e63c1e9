// The fields of Kubernetes objects that hwlabel reads. Types and constants only, so pure code may import this.
import type { LabelSelector, Labels, Term } from "../../labels/selector.ts";

export const REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution";
export const PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution";

export interface PodTerm {
  readonly topologyKey: string;
  readonly labelSelector?: LabelSelector | null;
  readonly namespaces?: readonly string[] | null;
  readonly namespaceSelector?: LabelSelector | null;
}

export interface Affinity {
  readonly nodeAffinity?: {
    readonly [REQUIRED]?: { readonly nodeSelectorTerms?: readonly Term[] | null } | null;
    readonly [PREFERRED]?: readonly { readonly weight: number; readonly preference?: Term | null }[] | null;
  } | null;
  readonly podAffinity?: { readonly [REQUIRED]?: readonly PodTerm[] | null } | null;
  readonly podAntiAffinity?: { readonly [REQUIRED]?: readonly PodTerm[] | null } | null;
}

export interface Toleration {
  readonly key?: string;
  readonly operator?: string;
  readonly value?: string;
  readonly effect?: string;
}

export interface SpreadConstraint {
  readonly topologyKey: string;
  readonly maxSkew: number;
  readonly whenUnsatisfiable: string;
  readonly labelSelector?: LabelSelector | null;
  readonly matchLabelKeys?: readonly string[];
  readonly minDomains?: number;
  readonly nodeAffinityPolicy?: string;
  readonly nodeTaintsPolicy?: string;
}

/** Such as `{cpu: "250m"}`. */
export type Quantities = Readonly<Record<string, string>>;

export interface Container {
  readonly name: string;
  /** `Always` makes an init container a sidecar. */
  readonly restartPolicy?: string;
  readonly resources?: { readonly requests?: Quantities };
  readonly ports?: readonly { readonly hostPort?: number; readonly hostIP?: string; readonly protocol?: string }[];
}

/** Beside its name it has one field, which says what kind it is. */
export interface Volume {
  readonly name: string;
  readonly hostPath?: { readonly path: string };
  readonly persistentVolumeClaim?: { readonly claimName: string };
  readonly csi?: { readonly driver: string };
}

/** The fields of a pod's spec that say where it may run. */
export interface PodSpec {
  readonly nodeName?: string;
  readonly nodeSelector?: Labels | null;
  readonly affinity?: Affinity | null;
  readonly tolerations?: readonly Toleration[];
  readonly topologySpreadConstraints?: readonly SpreadConstraint[];
  readonly schedulerName?: string;
  readonly containers?: readonly Container[];
  readonly initContainers?: readonly Container[];
  readonly resources?: { readonly requests?: Quantities };
  readonly overhead?: Quantities;
  readonly volumes?: readonly Volume[];
  readonly resourceClaims?: readonly {
    readonly name: string;
    readonly resourceClaimName?: string;
    readonly resourceClaimTemplateName?: string;
  }[];
}

export interface Owner {
  readonly apiVersion?: string;
  readonly kind: string;
  readonly name: string;
  readonly uid?: string;
  readonly controller?: boolean;
}

export interface Metadata {
  readonly name: string;
  readonly namespace?: string;
  readonly uid?: string;
  readonly resourceVersion?: string;
  readonly creationTimestamp?: string;
  readonly deletionTimestamp?: string;
  readonly labels?: Labels;
  readonly annotations?: Labels;
  readonly ownerReferences?: readonly Owner[];
  readonly managedFields?: readonly { readonly fieldsV1?: { readonly "f:spec"?: object } }[];
}

export interface Condition {
  readonly type: string;
  readonly status: string;
  readonly lastTransitionTime?: string;
  readonly message?: string;
}

export interface ContainerStatus {
  readonly name: string;
  /** These differ from the spec while a container is resized. */
  readonly resources?: { readonly requests?: Quantities };
  readonly allocatedResources?: Quantities;
  /** Only with the kubelet's feature gate ResourceHealthStatus. */
  readonly allocatedResourcesStatus?: readonly {
    readonly name: string;
    readonly resources?: readonly { readonly health?: string }[];
  }[];
}

export interface Pod {
  readonly metadata: Metadata;
  readonly spec: PodSpec;
  readonly status?: {
    readonly phase?: string;
    readonly message?: string;
    readonly conditions?: readonly Condition[];
    readonly nominatedNodeName?: string;
    readonly containerStatuses?: readonly ContainerStatus[];
    readonly initContainerStatuses?: readonly ContainerStatus[];
    readonly resourceClaimStatuses?: readonly { readonly name: string; readonly resourceClaimName?: string }[];
  };
}

export interface Taint {
  readonly key: string;
  readonly value?: string;
  readonly effect: string;
}

export interface Node {
  readonly metadata: Metadata;
  readonly spec?: { readonly unschedulable?: boolean; readonly taints?: readonly Taint[] };
  readonly status?: {
    readonly conditions?: readonly Condition[];
    readonly allocatable?: Quantities;
    readonly nodeInfo?: { readonly containerRuntimeVersion?: string };
  };
}

export interface PersistentVolumeClaim {
  readonly metadata: Metadata;
  readonly spec: { readonly volumeName?: string };
}

export interface PersistentVolume {
  readonly metadata: Metadata;
  readonly spec: {
    readonly accessModes?: readonly string[];
    readonly nodeAffinity?: { readonly required?: { readonly nodeSelectorTerms: readonly Term[] } };
    readonly csi?: { readonly driver: string };
    readonly hostPath?: { readonly path: string };
    readonly local?: object;
    readonly nfs?: object;
  };
}

export interface CsiNode {
  readonly metadata: Metadata;
  readonly spec: {
    readonly drivers?: readonly { readonly name: string; readonly allocatable?: { readonly count?: number } }[] | null;
  };
}

/** What the agent knows of its own Node. */
export type NodeMetadata = Pick<Metadata, "uid" | "labels" | "annotations">;

/** A JSON merge patch of a Node's metadata, where null removes a key. */
export interface NodePatch {
  readonly labels: Readonly<Record<string, string | null>>;
  readonly annotations: Readonly<Record<string, string | null>>;
}
