import { type LabelSelector, type Labels, requirementsOf } from "../../../core/labels/selector.ts";
import { referenceTo } from "../../../core/scheduling/cluster/pod.ts";
import { UsageError } from "../../../core/text/errors.ts";
import type { Rollout } from "../edits/rollout.ts";
import { hasEntries, isMapping, itemsOf, type Path, stringOrEmpty, valueAt } from "../yaml/data.ts";
import { locationOf } from "../yaml/manifest.ts";
import { formatPath } from "../yaml/path.ts";
import { checkShape, LABELS_SHAPE, SELECTOR, type Shape } from "../yaml/shape.ts";
import { fieldOf, type ManifestObject } from "./objects.ts";
import type { Choice, Replicas, Target, TargetContainer } from "./target.ts";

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

/** The pods of one of Kubernetes' own workloads; none for any other resource. */
export function workloadTargets(resource: ManifestObject, choice: Choice): Target[] {
  const { manifest, path, kind } = resource;
  const steps = POD_SPECS.get(kind);
  if (!steps) return [];
  const specPath = [...path, ...steps];
  if (isMapping(valueAt(manifest.data, specPath))) return [targetAt(resource, specPath, choice)];
  if (isCustom(resource)) return [];
  throw new UsageError(`${locationOf(manifest, specPath)}: ${formatPath(specPath)}: a ${kind} needs a pod spec here`);
}

/** A custom resource may share a built-in kind's name, but its group has a dot. */
export function isCustom(resource: ManifestObject): boolean {
  return stringOrEmpty(fieldOf(resource, "apiVersion")).includes(".");
}

/** A pod spec, or a mapping that holds `affinity` as one does. */
export function targetAt(resource: ManifestObject, specPath: Path, { key }: Choice): Target {
  return {
    resource,
    title: resource.kind && resource.name ? referenceTo(resource) : formatPath([...specPath, key]),
    pod: { path: specPath },
    containers: containersAt(resource, specPath),
    hostPaths: itemsOf(valueAt(resource.manifest.data, [...specPath, "volumes"])).map((volume) =>
      stringOrEmpty(valueAt(volume, ["hostPath", "path"])),
    ),
    rollout: rolloutOf(resource),
    isPatch: isPatch(resource),
    replicas: () => replicasOf(resource, specPath),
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

function rolloutOf(resource: ManifestObject): Rollout | undefined {
  const { kind } = resource;
  if (kind !== "Deployment" && kind !== "DaemonSet") return undefined;
  const strategy = fieldOf(resource, "spec", kind === "Deployment" ? "strategy" : "updateStrategy");
  if ((valueAt(strategy, ["type"]) ?? "RollingUpdate") !== "RollingUpdate") return undefined;
  return {
    kind,
    replicas: fieldOf(resource, "spec", "replicas"),
    maxUnavailable: valueAt(strategy, ["rollingUpdate", "maxUnavailable"]),
    maxSurge: valueAt(strategy, ["rollingUpdate", "maxSurge"]),
    remedy: kind === "Deployment" ? "set strategy.type to Recreate" : "set maxSurge to 0 and maxUnavailable to 1",
  };
}

/** A resource that could not be applied as it stands is a patch. So are values with more values beneath them. */
export function isPatch(resource: ManifestObject): boolean {
  const spec = (...steps: Path): unknown => fieldOf(resource, "spec", ...steps);
  if (resource.kind === "HelmRelease") return hasEntries(spec("valuesFrom")) || !(spec("chart") ?? spec("chartRef"));
  const steps = POD_SPECS.get(resource.kind);
  if (!steps || isCustom(resource)) return false;
  const containers = fieldOf(resource, ...steps, "containers");
  if (!Array.isArray(containers)) return true;
  const lacksSelector = WITH_SELECTOR.includes(resource.kind) && !spec("selector");
  return containers.some((container) => lacksSelector || !valueAt(container, ["image"]));
}

function replicasOf(resource: ManifestObject, specPath: Path): Replicas | undefined {
  const { manifest, kind, name } = resource;
  const read = <Value>(path: Path, shape: Shape): Value | undefined => {
    checkShape(manifest, path, shape);
    return (valueAt(manifest.data, path) ?? undefined) as Value | undefined;
  };
  const inTemplate = specPath.at(-1) === "spec" && (specPath.length > resource.path.length + 1 || kind === "Pod");
  const labels = (inTemplate && read<Labels>([...specPath.slice(0, -1), "metadata", "labels"], LABELS_SHAPE)) || {};
  const selector = [
    WITH_SELECTOR.includes(kind) ? read<LabelSelector>([...resource.path, "spec", "selector"], SELECTOR) : undefined,
    { matchLabels: labels },
    kind === "Job" && fieldOf(resource, "metadata", "name") ? { matchLabels: { "job-name": name } } : undefined,
  ].find((each) => each && requirementsOf(each).length > 0);
  return selector && { selector, labels };
}
