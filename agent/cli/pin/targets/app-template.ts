// The values of the bjw-s app-template chart, from version 2 on, and of other charts on its common library.
import type { Labels } from "../../../core/labels/selector.ts";
import { referenceTo } from "../../../core/scheduling/cluster/pod.ts";
import type { Rollout } from "../edits/rollout.ts";
import { isMapping, type Path, stringOrEmpty, valueAt } from "../yaml/data.ts";
import { fieldOf, type ManifestObject } from "./objects.ts";
import type { Target, TargetContainer } from "./target.ts";
import { isPatch } from "./workload.ts";

const CHART = "app-template";

export interface Release {
  readonly resource: ManifestObject;
  /** From the top of the document. */
  readonly valuesPath: Path;
  /** Whether the file names the chart. If not, the values only have its form, and may be for subcharts too. */
  readonly isNamed: boolean;
}

/** The release that a Flux HelmRelease, an Argo CD Application or a values file describes, if it is of this chart. */
export function releasesIn(resource: ManifestObject): Release[] {
  return placesOfValues(resource).flatMap(([steps, chart]) => {
    const values = fieldOf(resource, ...steps);
    const controllers = valueAt(values, ["controllers"]);
    // An OCIRepository is often named after the app, so the form has to tell.
    const hasForm = Object.values(isMapping(controllers) ? controllers : {}).some(
      (controller) => isMapping(valueAt(controller, ["containers"])) || isMapping(valueAt(controller, ["pod"])),
    );
    const isNamed = stringOrEmpty(chart).split("/").at(-1) === CHART;
    // Version 1 has one image, and `affinity`, at the top.
    const isVersion1 = valueAt(values, ["image"]) !== undefined;
    return hasForm || (isNamed && !isVersion1) ? [{ resource, valuesPath: [...resource.path, ...steps], isNamed }] : [];
  });
}

function placesOfValues(resource: ManifestObject): [values: Path, chart: unknown][] {
  const spec = (...steps: Path): unknown => fieldOf(resource, "spec", ...steps);
  if (resource.kind === "HelmRelease") {
    return [[["spec", "values"], spec("chart", "spec", "chart") ?? spec("chartRef", "name")]];
  }
  if (resource.kind === "Application") {
    const sources = spec("sources");
    const paths = Array.isArray(sources) ? sources.map((_, index) => ["sources", index]) : [["source"]];
    return paths.map((source) => [["spec", ...source, "helm", "valuesObject"], spec(...source, "chart")]);
  }
  if (resource.kind !== "") return [];
  // A chart that depends on this one keeps its values under its name.
  return isMapping(fieldOf(resource, CHART)) ? [[[CHART], CHART]] : [[[], undefined]];
}

/** The names of the controllers that the chart renders. */
export function controllersOf({ resource, valuesPath }: Release): string[] {
  return enabledIn(valueAt(resource.manifest.data, [...valuesPath, "controllers"]));
}

function enabledIn(items: unknown): string[] {
  const isOff = (enabled: unknown): boolean => /^(false|no?|off|null)$/i.test(String(enabled));
  return Object.entries(isMapping(items) ? items : {})
    .filter(([, item]) => isMapping(item) && !isOff(item.enabled))
    .map(([name]) => name);
}

export function controllerTarget(release: Release, name: string): Target {
  const { resource, valuesPath } = release;
  const values = valueAt(resource.manifest.data, valuesPath);
  const controller = valueAt(values, ["controllers", name]);
  const path = [...valuesPath, "controllers", name];
  const patch = isPatch(resource) || !hasImage(controller);
  const isOnly = !patch && Object.keys(valueAt(values, ["controllers"]) ?? {}).length === 1;
  const merge = mergesPodOptions(release);
  // The label that names a controller differs between versions of the chart, so only a whole release is selected.
  const labels = isOnly ? labelsOf(resource) : undefined;
  return {
    resource,
    title: `${resource.name ? `${referenceTo(resource)} ` : ""}controller ${name}`,
    pod: { path: [...path, "pod"], defaults: { path: [...valuesPath, "defaultPodOptions"], merge, exclusive: isOnly } },
    containers: containersOf(controller, path),
    hostPaths: hostPathsOf(values, name),
    rollout: rolloutOf(controller),
    isPatch: patch,
    replicas: () => labels && { selector: { matchLabels: labels }, labels },
  };
}

export function mergesPodOptions({ resource, valuesPath }: Release): boolean {
  return valueAt(resource.manifest.data, [...valuesPath, "defaultPodOptionsStrategy"]) === "merge";
}

/** Whether the values could not be installed without others beneath them. */
export function isOverlay({ resource, valuesPath }: Release): boolean {
  const controllers = valueAt(resource.manifest.data, [...valuesPath, "controllers"]);
  return isPatch(resource) || !Object.values(controllers ?? {}).some(hasImage);
}

function hasImage(controller: unknown): boolean {
  const containers = valueAt(controller, ["containers"]);
  return [valueAt(controller, ["defaultContainerOptions"]), ...Object.values(containers ?? {})].some((container) =>
    valueAt(container, ["image", "repository"]),
  );
}

function containersOf(controller: unknown, path: Path): TargetContainer[] {
  const defaults = {
    path: [...path, "defaultContainerOptions"],
    merge: valueAt(controller, ["defaultContainerOptionsStrategy"]) === "merge",
    exclusive: false,
  };
  const initsHaveDefaults = valueAt(controller, ["applyDefaultContainerOptionsToInitContainers"]) !== false;
  return ["containers", "initContainers"].flatMap((group) => {
    const isInit = group === "initContainers";
    return enabledIn(valueAt(controller, [group])).map((name) => ({
      name,
      isInit,
      path: [...path, group, name],
      defaults: isInit && !initsHaveDefaults ? undefined : defaults,
    }));
  });
}

/** The chart mounts a volume in every controller, unless it has only `advancedMounts`, which name theirs. */
function hostPathsOf(values: unknown, controller: string): string[] {
  return enabledIn(valueAt(values, ["persistence"])).flatMap((name) => {
    const field = (...steps: Path): unknown => valueAt(values, ["persistence", name, ...steps]);
    const isMounted = field("globalMounts") || !field("advancedMounts") || field("advancedMounts", controller);
    return isMounted ? [stringOrEmpty(field("hostPath") ?? field("volumeSpec", "hostPath", "path"))] : [];
  });
}

/** Unlike Kubernetes, the chart gives a Deployment the strategy Recreate by default. */
function rolloutOf(controller: unknown): Rollout | undefined {
  const field = (...steps: Path): unknown => valueAt(controller, steps);
  const type = field("type") ?? "deployment";
  if (field("strategy") !== "RollingUpdate" || (type !== "deployment" && type !== "daemonset")) return undefined;
  return {
    kind: type === "deployment" ? "Deployment" : "DaemonSet",
    replicas: field("replicas"),
    maxUnavailable: field("rollingUpdate", "maxUnavailable") ?? field("rollingUpdate", "unavailable"),
    maxSurge: field("rollingUpdate", "maxSurge") ?? field("rollingUpdate", "surge"),
    remedy: type === "deployment" ? "set the controller's strategy to Recreate" : "remove its rollingUpdate",
  };
}

/** Flux shortens a release's name past this length, with a hash. */
const MAX_RELEASE_NAME = 53;

function labelsOf(resource: ManifestObject): Labels | undefined {
  if (resource.kind !== "HelmRelease" || !resource.name) return undefined;
  const namespace = stringOrEmpty(fieldOf(resource, "spec", "targetNamespace"));
  const name =
    stringOrEmpty(fieldOf(resource, "spec", "releaseName")) || [namespace, resource.name].filter(Boolean).join("-");
  return name.length <= MAX_RELEASE_NAME ? { "app.kubernetes.io/instance": name } : undefined;
}
