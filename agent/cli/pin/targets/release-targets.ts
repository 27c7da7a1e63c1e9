import { referenceTo } from "../../../core/scheduling/cluster/pod.ts";
import { nearest } from "../../../core/text/compare.ts";
import { UsageError } from "../../../core/text/errors.ts";
import { hasEntries, type Path, startsWith, valueAt } from "../yaml/data.ts";
import { locationOf } from "../yaml/manifest.ts";
import { formatPath } from "../yaml/path.ts";
import { controllersOf, controllerTarget, isOverlay, mergesPodOptions, type Release } from "./app-template.ts";
import { chooseOne } from "./choose.ts";
import type { Choice, Target } from "./target.ts";
import { targetAt } from "./workload.ts";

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
  const { resource, valuesPath } = release;
  const heading = (): string =>
    locationOf(resource.manifest, [...valuesPath, "controllers"]) + (resource.name ? `: ${referenceTo(resource)}` : "");
  const names = controllersOf(release);
  if (names.length === 0) {
    throw new UsageError(`${heading()}: ${formatPath(valuesPath)} has no enabled controller; pin the values that do`);
  }
  return controllerTarget(release, chooseOne("controller", names, name, heading));
}

/** What a path means to the chart; nothing if it is not the chart's to read. One that the chart ignores is refused. */
export function releaseTargetAt(release: Release, path: Path, choice: Choice): Target | undefined {
  const { resource, valuesPath } = release;
  const refuse = (reason: string): never => {
    const remedy = "leave out --path, and pin edits where the chart reads";
    const ignored = formatPath([...path, choice.key]);
    throw new UsageError(`${locationOf(resource.manifest, path)}: app-template ignores ${ignored}${reason}; ${remedy}`);
  };
  if (!startsWith(path, valuesPath)) {
    return resource.kind === "HelmRelease" && !path.includes("postRenderers") ? refuse("") : undefined;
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
    return { ...targetAt(resource, path, choice), warnings };
  } else if (top === "rawResources" || (top !== undefined && isForSubchart(release, top))) {
    return undefined;
  }
  return refuse("");
}

/** Values that lie over others may name a controller that only those define. A near miss is taken for a typo. */
function mayBeInBase(release: Release, name: string): boolean {
  const { resource, valuesPath } = release;
  const isHere = valueAt(resource.manifest.data, [...valuesPath, "controllers", name]) !== undefined;
  return !isHere && !nearest(name, controllersOf(release)) && isOverlay(release);
}

function overrides(release: Release, controller: string, lists: readonly Path[]): boolean {
  const own = valueAt(release.resource.manifest.data, [
    ...release.valuesPath,
    "controllers",
    controller,
    "pod",
    "affinity",
  ]);
  return mergesPodOptions(release) ? lists.some((list) => hasEntries(valueAt(own, list))) : Boolean(own);
}

function isForSubchart({ resource, valuesPath, isNamed }: Release, key: string | number): boolean {
  const isTheCharts = ["controllers", "defaultPodOptions", ...OTHER_VALUES].includes(String(key));
  return !isNamed && !isTheCharts && valueAt(resource.manifest.data, [...valuesPath, key]) !== undefined;
}
