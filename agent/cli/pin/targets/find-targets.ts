import { referenceTo } from "../../../core/scheduling/cluster/pod.ts";
import { didYouMean } from "../../../core/text/compare.ts";
import { UsageError } from "../../../core/text/errors.ts";
import { quoted } from "../../../core/text/printable.ts";
import { formatPath, isMapping, type Path, valueAt } from "../yaml/data.ts";
import { locationOf } from "../yaml/manifest.ts";
import { chosenController, controllersOf, releasesIn, releaseTargetAt } from "./app-template.ts";
import { fieldOf, type ManifestObject, namedObjects } from "./objects.ts";
import type { Choice, Target } from "./target.ts";
import { isCustom, POD_SPECS, targetAt, workloadTargets } from "./workload.ts";

export interface Found {
  readonly targets: readonly Target[];
  /** What was passed over, and how to pin it. */
  readonly notes: readonly string[];
}

/** What --path names, or else a file's workloads, or else its app-template releases. */
export function findTargets(all: readonly ManifestObject[], file: string, choice: Choice): Found {
  const objects = namedObjects(all, file, choice.name);
  if (choice.path) return { targets: targetsAt(objects, choice.path, file, choice), notes: [] };

  const { controller } = choice;
  const releases = objects.flatMap(releasesIn);
  const workloads = controller === undefined ? objects.flatMap((each) => workloadTargets(each, choice)) : [];
  if (workloads.length > 0) {
    const notes = releases.map(({ object }) => `${referenceTo(object)} is left as it is; choose it with --name`);
    return { targets: workloads, notes };
  }
  if (releases.length === 0) return refuseFile(objects, file, choice);
  const having = releases.filter((release) => controller !== undefined && controllersOf(release).includes(controller));
  return {
    targets: (having.length > 0 ? having : releases).map((each) => chosenController(each, controller)),
    notes: [],
  };
}

function refuseFile(objects: readonly ManifestObject[], file: string, { controller }: Choice): never {
  if (objects.every(({ manifest }) => manifest.data === null)) {
    throw new UsageError(
      objects.length > 0 ? `${file} is empty; give a workload's manifest` : `${file} has no workload`,
    );
  }
  if (controller !== undefined) {
    throw new UsageError(`${file}: --controller is for app-template's values; to choose a workload, use --name`);
  }
  objects.forEach(checkKind);
  const kinds = `${[...POD_SPECS.keys()].join(", ")}, nor app-template's controllers`;
  throw new UsageError(`${file}: found none of ${kinds}; for a custom resource or other Helm values, give --path`);
}

/** Refuses a kind that is missing or misspelt. */
function checkKind(object: ManifestObject): void {
  const { manifest, path, kind } = object;
  const refuse = (problem: string): never => {
    throw new UsageError(`${locationOf(manifest, [...path, "kind"])}: kind: ${problem}`);
  };
  if (kind === "" && fieldOf(object, "apiVersion")) refuse("missing; give one, such as Deployment or HelmRelease");
  const meant = isCustom(object) ? ["HelmRelease"] : [...POD_SPECS.keys(), "HelmRelease"];
  const hint = meant.includes(kind) ? "" : didYouMean(kind.normalize("NFKC"), meant);
  if (hint) refuse(`${quoted(kind)} is no workload${hint}`);
}

/** The path in each object that has it, or in the only one that could. */
function targetsAt(objects: readonly ManifestObject[], given: Path, file: string, choice: Choice): Target[] {
  const creates = given.at(-1) === choice.key;
  const steps = creates ? given.slice(0, -1) : given;
  const filled = objects.filter(({ manifest }) => manifest.data !== null);
  const candidates = filled.length > 0 ? filled : objects.slice(-1);
  const found = candidates.filter((object) => fieldOf(object, ...steps) !== undefined);
  const releases = candidates.filter((object) => releasesIn(object).length > 0);
  const chosen = found.length > 0 ? found : releases.length === 1 ? releases : candidates;
  if (found.length === 0 && chosen.length !== 1) {
    throw new UsageError(`${file}: no document has ${formatPath(steps)}; check --path and --name`);
  }
  return chosen.map((object) => {
    const path = [...object.path, ...steps];
    for (const release of releasesIn(object)) {
      const inRelease = releaseTargetAt(release, path, choice);
      if (inRelease) return inRelease;
    }
    if (found.length === 0) checkCreatable(object, steps, creates, choice);
    const isTemplate = !creates && fieldOf(object, ...steps, "spec", "containers") !== undefined;
    const target = targetAt(object, isTemplate ? [...path, "spec"] : path, choice);
    // Most charts have `resources` and `affinity` side by side, for their one container.
    const isContainer =
      target.containers.length === 0 && (creates || fieldOf(object, ...steps, "resources") !== undefined);
    return isContainer ? { ...target, containers: [{ name: "", path }] } : target;
  });
}

function checkCreatable(object: ManifestObject, steps: Path, creates: boolean, { key }: Choice): void {
  const { manifest } = object;
  const path = [...object.path, ...steps];
  const depth = path.findIndex((_, index) => valueAt(manifest.data, path.slice(0, index + 1)) === undefined);
  const parent = valueAt(manifest.data, path.slice(0, depth));
  const hint = isMapping(parent) ? didYouMean(String(path[depth]), Object.keys(parent)) : "";
  const creatable = (parent === null || isMapping(parent)) && path.slice(depth).every((s) => typeof s === "string");
  if (creates && creatable && !hint) return;
  const remedy = creatable ? `; to create it, give --path ${formatPath([...steps, key])}` : "; check --path";
  throw new UsageError(
    `${locationOf(manifest, path)}: there is no ${formatPath(path.slice(0, depth + 1))}${hint || remedy}`,
  );
}
