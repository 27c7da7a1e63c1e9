// What follow has been shown to judge rightly. Anything else, such as a field that a newer Kubernetes adds, keeps a pod
// where it is unless its template opts in. A field belongs here if it has no bearing on where the new pod can run and
// on what the old one loses, or if a filter judges it and a test holds that filter to the real scheduler.
import { type Owner, PREFERRED, REQUIRED } from "../../kube/types.ts";

/** Any value at all. */
const ANY = Symbol("any");

/** The values that are allowed: any, just one, or objects with only these fields. A list's shape is that of its items. */
type Shape = typeof ANY | string | boolean | { readonly [field: string]: Shape };

function fields(names: string): Record<string, Shape> {
  return Object.fromEntries(names.split(" ").map((name) => [name, ANY]));
}

const CONTAINER: Shape = {
  ...fields("name image imagePullPolicy command args workingDir env envFrom stdin stdinOnce tty securityContext"),
  ...fields("lifecycle livenessProbe readinessProbe startupProbe terminationMessagePath terminationMessagePolicy"),
  ...fields("restartPolicy resizePolicy volumeMounts volumeDevices"),
  resources: fields("requests limits claims"),
  ports: fields("name containerPort hostPort hostIP protocol"),
};

const POD_AFFINITY: Shape = {
  [PREFERRED]: ANY,
  [REQUIRED]: fields("topologyKey labelSelector matchLabelKeys mismatchLabelKeys namespaces namespaceSelector"),
};

export const POD_SPEC: Shape = {
  // These have no bearing.
  ...fields("hostname hostnameOverride setHostnameAsFQDN subdomain hostAliases dnsConfig dnsPolicy enableServiceLinks"),
  ...fields("serviceAccount serviceAccountName automountServiceAccountToken imagePullSecrets securityContext os"),
  ...fields("hostIPC hostPID hostNetwork shareProcessNamespace ephemeralContainers readinessGates"),
  ...fields("restartPolicy activeDeadlineSeconds terminationGracePeriodSeconds"),
  // These are judged.
  ...fields("nodeName nodeSelector overhead priority priorityClassName preemptionPolicy"),
  containers: CONTAINER,
  initContainers: CONTAINER,
  resources: fields("requests limits"),
  resourceClaims: fields("name resourceClaimName resourceClaimTemplateName"),
  tolerations: fields("key operator value effect tolerationSeconds"),
  affinity: {
    nodeAffinity: { [PREFERRED]: ANY, [REQUIRED]: { nodeSelectorTerms: fields("matchExpressions matchFields") } },
    podAffinity: POD_AFFINITY,
    podAntiAffinity: POD_AFFINITY,
  },
  topologySpreadConstraints: {
    ...fields("topologyKey labelSelector matchLabelKeys maxSkew minDomains whenUnsatisfiable"),
    ...fields("nodeAffinityPolicy nodeTaintsPolicy"),
  },
  // Not emptyDir, ephemeral or csi, whose data goes with the pod.
  volumes: fields("name configMap secret projected downwardAPI nfs hostPath persistentVolumeClaim"),
  schedulerName: "default-scheduler",
  hostUsers: true,
};

export const PERSISTENT_VOLUME_SPEC: Shape = {
  ...fields("csi local nfs hostPath nodeAffinity accessModes capacity claimRef mountOptions volumeMode"),
  ...fields("storageClassName volumeAttributesClassName persistentVolumeReclaimPolicy"),
};

export const STATEFUL_SET_SPEC: Shape = {
  ...fields("replicas ordinals podManagementPolicy minReadySeconds updateStrategy revisionHistoryLimit"),
  ...fields("selector template serviceName volumeClaimTemplates persistentVolumeClaimRetentionPolicy"),
};

export const JOB_SPEC: Shape = {
  ...fields("backoffLimit backoffLimitPerIndex maxFailedIndexes podFailurePolicy podReplacementPolicy successPolicy"),
  ...fields("completions completionMode parallelism activeDeadlineSeconds ttlSecondsAfterFinished"),
  ...fields("selector manualSelector template"),
  suspend: false,
  managedBy: "kubernetes.io/job-controller",
};

export const DEVICE_CLAIM: Shape = {
  config: ANY,
  requests: { name: ANY, exactly: fields("deviceClassName selectors allocationMode count tolerations adminAccess") },
};

export const SLICE_DEVICE: Shape = fields("name attributes capacity");

/** The first field that a shape does not allow, such as `volumes.emptyDir` or `schedulerName: volcano`. */
export function unlistedIn(value: unknown, shape: Shape, path = ""): string | undefined {
  if (shape === ANY || value === undefined || value === null) return undefined;
  if (typeof shape !== "object") return value === shape ? undefined : `${path}: ${value}`;
  if (Array.isArray(value)) return value.map((item) => unlistedIn(item, shape, path)).find(Boolean);
  for (const [field, inner] of Object.entries(value)) {
    const allowed = shape[field];
    if (allowed === ANY || inner === undefined || inner === null) continue;
    const innerPath = path ? `${path}.${field}` : field;
    const unlisted = allowed === undefined ? innerPath : unlistedIn(inner, allowed, innerPath);
    if (unlisted) return unlisted;
  }
  return undefined;
}

const OWNERS = { ReplicaSet: "apps/v1", StatefulSet: "apps/v1", Job: "batch/v1" };
export type OwnerKind = keyof typeof OWNERS;

/** Undefined for any other controller, even one of the same kind in another API group, such as OpenKruise's. */
export function listedKindOf({ apiVersion, kind }: Owner): OwnerKind | undefined {
  return OWNERS[kind as OwnerKind] === (apiVersion ?? "") ? (kind as OwnerKind) : undefined;
}
