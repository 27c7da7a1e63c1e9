// The values of the bjw-s app-template chart, from version 2 on, and of other charts on its common library.
import type { Labels } from "../../../core/labels/selector.ts";
import { referenceTo } from "../../../core/scheduling/cluster/pod.ts";
import { nearest } from "../../../core/text/compare.ts";
import { UsageError } from "../../../core/text/errors.ts";
import {
  entriesAt,
  formatPath,
  hasEntries,
  isMapping,
  type Path,
  startsWith,
  stringOrEmpty,
  valueAt,
} from "../yaml/data.ts";
import { locationOf } from "../yaml/manifest.ts";
import { fieldOf, type ManifestObject } from "./objects.ts";
import { type Choice, chooseOne, type HostVolume, type Rollout, type Target, type TargetContainer } from "./target.ts";
import { isPatch, targetAt } from "./workload.ts";

const CHART = "app-template";

export interface Release {
  readonly object: ManifestObject;
  /** From the top of the document. */
  readonly valuesPath: Path;
  /** Whether the file names the chart. If not, the values only have its form, and may be for subcharts too. */
  readonly isNamed: boolean;
}

/** The release that a Flux HelmRelease, an Argo CD Application or a values file describes, if it is of this chart. */
export function releasesIn(object: ManifestObject): Release[] {
  return placesOfValues(object).flatMap(([steps, chart]) => {
    const values = fieldOf(object, ...steps);
    const controllers = valueAt(values, ["controllers"]);
    // An OCIRepository is often named after the app, so the form has to tell.
    const hasForm = Object.values(isMapping(controllers) ? controllers : {}).some(
      (controller) => isMapping(valueAt(controller, ["containers"])) || isMapping(valueAt(controller, ["pod"])),
    );
    const isNamed = stringOrEmpty(chart).split("/").at(-1) === CHART;
    // Version 1 has one image, and `affinity`, at the top.
    const isVersion1 = valueAt(values, ["image"]) !== undefined;
    return hasForm || (isNamed && !isVersion1) ? [{ object, valuesPath: [...object.path, ...steps], isNamed }] : [];
  });
}

function placesOfValues(object: ManifestObject): [values: Path, chart: unknown][] {
  const spec = (...steps: Path): unknown => fieldOf(object, "spec", ...steps);
  if (object.kind === "HelmRelease") {
    return [[["spec", "values"], spec("chart", "spec", "chart") ?? spec("chartRef", "name")]];
  }
  if (object.kind === "Application") {
    const sources = spec("sources");
    const paths = Array.isArray(sources) ? sources.map((_, index) => ["sources", index]) : [["source"]];
    return paths.map((source) => [["spec", ...source, "helm", "valuesObject"], spec(...source, "chart")]);
  }
  if (object.kind !== "") return [];
  // A chart that depends on this one keeps its values under its name.
  return isMapping(fieldOf(object, CHART)) ? [[[CHART], CHART]] : [[[], undefined]];
}

/** The names of the controllers that the chart renders. */
export function controllersOf({ object, valuesPath }: Release): string[] {
  return enabledIn(valueAt(object.manifest.data, [...valuesPath, "controllers"]));
}

function enabledIn(items: unknown): string[] {
  const isOff = (enabled: unknown): boolean => /^(false|no?|off|null)$/i.test(String(enabled));
  return Object.entries(isMapping(items) ? items : {})
    .filter(([, item]) => isMapping(item) && !isOff(item.enabled))
    .map(([name]) => name);
}

function controllerTarget(release: Release, name: string): Target {
  const { object, valuesPath } = release;
  const values = valueAt(object.manifest.data, valuesPath);
  const controller = valueAt(values, ["controllers", name]);
  const path = [...valuesPath, "controllers", name];
  const patch = isPatch(object) || !hasImage(controller);
  const isOnly = !patch && Object.keys(valueAt(values, ["controllers"]) ?? {}).length === 1;
  const merge = mergesPodOptions(release);
  const containers = containersOf(controller, path);
  // The label that names a controller differs between versions of the chart, so only a whole release is selected.
  const labels = isOnly ? labelsOf(object) : undefined;
  return {
    object,
    title: `${object.name ? `${referenceTo(object)} ` : ""}controller ${name}`,
    pod: { path: [...path, "pod"], defaults: { path: [...valuesPath, "defaultPodOptions"], merge, exclusive: isOnly } },
    containers,
    hostVolumes: hostVolumesOf(release, name, containers),
    rollout: rolloutOf(controller),
    isPatch: patch,
    replicas: () => labels && { selector: { matchLabels: labels }, labels },
  };
}

function mergesPodOptions({ object, valuesPath }: Release): boolean {
  return valueAt(object.manifest.data, [...valuesPath, "defaultPodOptionsStrategy"]) === "merge";
}

/** Whether the values could not be installed without others beneath them. */
function isOverlay({ object, valuesPath }: Release): boolean {
  const controllers = valueAt(object.manifest.data, [...valuesPath, "controllers"]);
  return isPatch(object) || !Object.values(controllers ?? {}).some(hasImage);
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

/** The chart mounts a volume in every container, unless it has only `advancedMounts`, which name theirs. */
function hostVolumesOf(release: Release, controller: string, containers: readonly TargetContainer[]): HostVolume[] {
  const { data } = release.object.manifest;
  const persistence = [...release.valuesPath, "persistence"];
  const hasOtherControllers = controllersOf(release).length > 1;
  return enabledIn(valueAt(data, persistence)).flatMap((name) => {
    const path = [...persistence, name];
    const field = (...steps: Path): unknown => valueAt(data, [...path, ...steps]);
    const hostPath = stringOrEmpty(field("hostPath") ?? field("volumeSpec", "hostPath", "path"));
    const isGlobal = Boolean(field("globalMounts") || !field("advancedMounts"));
    if (hostPath === "" || !(isGlobal || field("advancedMounts", controller))) return [];

    const mountPaths = new Map<string, string>();
    for (const container of containers) {
      const own = field("advancedMounts", controller, container.name, 0);
      if (!own && !isGlobal) continue;
      mountPaths.set(container.name, stringOrEmpty(valueAt(own ?? field("globalMounts", 0), ["path"])) || hostPath);
    }
    const keepsOthers = !isGlobal && entriesAt(data, [...path, "advancedMounts"]).length > 1;
    const entry = keepsOthers ? [...path, "advancedMounts", controller] : path;
    return [{ hostPath, mountPaths, entries: [entry], isShared: isGlobal && hasOtherControllers }];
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
    remedy:
      type === "deployment"
        ? `set the controller's strategy to Recreate${field("rollingUpdate") ? ", and remove its rollingUpdate" : ""}`
        : "remove its rollingUpdate",
  };
}

/** Flux shortens a release's name past this length, with a hash. */
const MAX_RELEASE_NAME = 53;

function labelsOf(object: ManifestObject): Labels | undefined {
  if (object.kind !== "HelmRelease" || !object.name) return undefined;
  const namespace = stringOrEmpty(fieldOf(object, "spec", "targetNamespace"));
  const name =
    stringOrEmpty(fieldOf(object, "spec", "releaseName")) || [namespace, object.name].filter(Boolean).join("-");
  return name.length <= MAX_RELEASE_NAME ? { "app.kubernetes.io/instance": name } : undefined;
}

/** The chart's values that are most often there, and in which it reads no pod's options. */
const OTHER_VALUES = [
  "global",
  "service",
  "ingress",
  "route",
  "persistence",
  "configMaps",
  "secrets",
  "serviceAccount",
];

/** The controller that was chosen, or else the only one. */
export function chosenController(release: Release, name: string | undefined): Target {
  const { object, valuesPath } = release;
  const heading = (): string =>
    locationOf(object.manifest, [...valuesPath, "controllers"]) + (object.name ? `: ${referenceTo(object)}` : "");
  const names = controllersOf(release);
  if (names.length === 0) {
    throw new UsageError(`${heading()}: ${formatPath(valuesPath)} has no enabled controller; pin the values that do`);
  }
  return controllerTarget(release, chooseOne("controller", names, name, heading));
}

/** What a path means to the chart; nothing if it is not the chart's to read. One that the chart ignores is refused. */
export function releaseTargetAt(release: Release, path: Path, choice: Choice): Target | undefined {
  const { object, valuesPath } = release;
  const refuse = (reason: string): never => {
    const remedy = "leave out --path, and pin edits where the chart reads";
    const ignored = formatPath([...path, choice.key]);
    throw new UsageError(`${locationOf(object.manifest, path)}: app-template ignores ${ignored}${reason}; ${remedy}`);
  };
  if (!startsWith(path, valuesPath)) {
    return object.kind === "HelmRelease" && !path.includes("postRenderers") ? refuse("") : undefined;
  }
  const [top, name, ...rest] = path.slice(valuesPath.length);

  if (top === "controllers" && name !== undefined) {
    const target = mayBeInBase(release, String(name))
      ? controllerTarget(release, String(name))
      : chosenController(release, String(name));
    if (rest.length === 1 && rest[0] === "pod") return target;
    const container = target.containers.find((each) => each.path.length === path.length && startsWith(path, each.path));
    if (container && choice.key === "resources") return { ...target, containers: [{ ...container, isInit: false }] };
  } else if (top === "defaultPodOptions" && name === undefined && choice.key === "affinity") {
    const controllers = controllersOf(release);
    const deaf = controllers.filter((each) => overrides(release, each, choice.lists));
    if (deaf.length > 0 && deaf.length === controllers.length)
      refuse(", as each controller has an affinity of its own");
    const warnings = deaf.map((each) => `controller ${each} has an affinity of its own, and so is not pinned`);
    return { ...targetAt(object, path, choice), warnings };
  } else if (top === "rawResources" || (top !== undefined && isForSubchart(release, top))) {
    return undefined;
  }
  return refuse("");
}

/** Values that lie over others may name a controller that only those define. A near miss is taken for a typo. */
function mayBeInBase(release: Release, name: string): boolean {
  const { object, valuesPath } = release;
  const isHere = valueAt(object.manifest.data, [...valuesPath, "controllers", name]) !== undefined;
  return !isHere && !nearest(name, controllersOf(release)) && isOverlay(release);
}

function overrides(release: Release, controller: string, lists: readonly Path[]): boolean {
  const own = valueAt(release.object.manifest.data, [
    ...release.valuesPath,
    "controllers",
    controller,
    "pod",
    "affinity",
  ]);
  return mergesPodOptions(release) ? lists.some((list) => hasEntries(valueAt(own, list))) : Boolean(own);
}

function isForSubchart({ object, valuesPath, isNamed }: Release, key: string | number): boolean {
  const isTheCharts = ["controllers", "defaultPodOptions", ...OTHER_VALUES].includes(String(key));
  return !isNamed && !isTheCharts && valueAt(object.manifest.data, [...valuesPath, key]) !== undefined;
}
