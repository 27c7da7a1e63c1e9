import { type LabelSelector, type Labels, requirementsOf } from "../../../core/labels/selector.ts";
import { referenceTo } from "../../../core/scheduling/cluster/pod.ts";
import { UsageError } from "../../../core/text/errors.ts";
import { entriesAt, formatPath, hasEntries, isMapping, type Path, stringOrEmpty, valueAt } from "../yaml/data.ts";
import { locationOf } from "../yaml/manifest.ts";
import { checkShape, LABELS_SHAPE, SELECTOR, type Shape } from "../yaml/shape.ts";
import { fieldOf, type ManifestObject } from "./objects.ts";
import type { Choice, HostVolume, Replicas, Rollout, Target, TargetContainer } from "./target.ts";

const TEMPLATE = ["spec", "template", "spec"];
export const POD_SPECS = new Map([
  ["Deployment", TEMPLATE],
  ["StatefulSet", TEMPLATE],
  ["DaemonSet", TEMPLATE],
  ["ReplicaSet", TEMPLATE],
  ["ReplicationController", TEMPLATE],
  ["Job", TEMPLATE],
  ["CronJob", ["spec", "jobTemplate", ...TEMPLATE]],
  ["Pod", ["spec"]],
]);
const WITH_SELECTOR = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"];

/** The pods of one of Kubernetes' own workloads; none for any other object. */
export function workloadTargets(object: ManifestObject, choice: Choice): Target[] {
  const { manifest, path, kind } = object;
  const steps = POD_SPECS.get(kind);
  if (!steps) return [];
  const specPath = [...path, ...steps];
  if (isMapping(valueAt(manifest.data, specPath))) return [targetAt(object, specPath, choice)];
  if (isCustom(object)) return [];
  throw new UsageError(`${locationOf(manifest, specPath)}: ${formatPath(specPath)}: a ${kind} needs a pod spec here`);
}

/** A custom resource may share a built-in kind's name, but its group has a dot. */
export function isCustom(object: ManifestObject): boolean {
  return stringOrEmpty(fieldOf(object, "apiVersion")).includes(".");
}

/** A pod spec, or a mapping that holds `affinity` as one does. */
export function targetAt(object: ManifestObject, specPath: Path, { key }: Choice): Target {
  const containers = containersAt(object, specPath);
  return {
    object,
    title: object.kind && object.name ? referenceTo(object) : formatPath([...specPath, key]),
    pod: { path: specPath },
    containers,
    hostVolumes: hostVolumesAt(object, specPath, containers),
    rollout: rolloutOf(object),
    isPatch: isPatch(object),
    replicas: () => replicasOf(object, specPath),
  };
}

function containersAt({ manifest }: ManifestObject, specPath: Path): TargetContainer[] {
  return ["containers", "initContainers"].flatMap((list) => {
    const items = valueAt(manifest.data, [...specPath, list]);
    return (Array.isArray(items) ? items : []).map((item, index) => ({
      name: stringOrEmpty(valueAt(item, ["name"])),
      path: [...specPath, list, index],
      isInit: list === "initContainers",
    }));
  });
}

/** A chart with one container has the mounts beside the volumes, and often calls both lists extra ones. */
function hostVolumesAt(
  { manifest: { data } }: ManifestObject,
  specPath: Path,
  containers: readonly TargetContainer[],
): HostVolume[] {
  const mounts = [...containers, { name: "", path: specPath }].flatMap(({ name, path }) =>
    ["volumeMounts", "extraVolumeMounts"]
      .flatMap((list) => entriesAt(data, [...path, list]))
      .map((mount) => ({ ...mount, container: name })),
  );
  const volumes = ["volumes", "extraVolumes"].flatMap((list) => entriesAt(data, [...specPath, list]));
  return volumes.flatMap(({ path, value }) => {
    const hostPath = stringOrEmpty(valueAt(value, ["hostPath", "path"]));
    if (hostPath === "") return [];
    const own = mounts.filter((mount) => valueAt(mount.value, ["name"]) === valueAt(value, ["name"]));
    const mountPaths = new Map(
      own.map((mount) => [mount.container, stringOrEmpty(valueAt(mount.value, ["mountPath"]))]),
    );
    return [{ hostPath, mountPaths, entries: [path, ...own.map((mount) => mount.path)], isShared: false }];
  });
}

function rolloutOf(object: ManifestObject): Rollout | undefined {
  const { kind } = object;
  if (kind !== "Deployment" && kind !== "DaemonSet") return undefined;
  const strategy = fieldOf(object, "spec", kind === "Deployment" ? "strategy" : "updateStrategy");
  if ((valueAt(strategy, ["type"]) ?? "RollingUpdate") !== "RollingUpdate") return undefined;
  // The API server refuses Recreate beside a rollingUpdate.
  const recreate = `set strategy.type to Recreate${valueAt(strategy, ["rollingUpdate"]) ? ", and remove its rollingUpdate" : ""}`;
  return {
    kind,
    replicas: fieldOf(object, "spec", "replicas"),
    maxUnavailable: valueAt(strategy, ["rollingUpdate", "maxUnavailable"]),
    maxSurge: valueAt(strategy, ["rollingUpdate", "maxSurge"]),
    remedy: kind === "Deployment" ? recreate : "set maxSurge to 0 and maxUnavailable to 1",
  };
}

/** An object that could not be applied as it stands is a patch. So are values with more values beneath them. */
export function isPatch(object: ManifestObject): boolean {
  const spec = (...steps: Path): unknown => fieldOf(object, "spec", ...steps);
  if (object.kind === "HelmRelease") return hasEntries(spec("valuesFrom")) || !(spec("chart") ?? spec("chartRef"));
  const steps = POD_SPECS.get(object.kind);
  if (!steps || isCustom(object)) return false;
  const containers = fieldOf(object, ...steps, "containers");
  if (!Array.isArray(containers)) return true;
  const lacksSelector = WITH_SELECTOR.includes(object.kind) && !spec("selector");
  return containers.some((container) => lacksSelector || !valueAt(container, ["image"]));
}

function replicasOf(object: ManifestObject, specPath: Path): Replicas | undefined {
  const { manifest, kind, name } = object;
  const read = <Value>(path: Path, shape: Shape): Value | undefined => {
    checkShape(manifest, path, shape);
    return (valueAt(manifest.data, path) ?? undefined) as Value | undefined;
  };
  const inTemplate = specPath.at(-1) === "spec" && (specPath.length > object.path.length + 1 || kind === "Pod");
  const labels = (inTemplate && read<Labels>([...specPath.slice(0, -1), "metadata", "labels"], LABELS_SHAPE)) || {};
  const selector = [
    WITH_SELECTOR.includes(kind) ? read<LabelSelector>([...object.path, "spec", "selector"], SELECTOR) : undefined,
    { matchLabels: labels },
    kind === "Job" && fieldOf(object, "metadata", "name") ? { matchLabels: { "job-name": name } } : undefined,
  ].find((each) => each && requirementsOf(each).length > 0);
  return selector && { selector, labels };
}
