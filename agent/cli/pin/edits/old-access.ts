// How a workload reached a device before hwlabel: through host paths, other plugins, claims and labels.
import { REQUIRED } from "../../../core/kube/types.ts";
import { deviceClassName } from "../../../core/labels/claims.ts";
import { fieldOf, type ManifestObject } from "../targets/objects.ts";
import {
  type HostVolume,
  type OptionsMapping,
  optionPaths,
  type Target,
  type TargetContainer,
} from "../targets/target.ts";
import { type Entry, entriesAt, hasEntries, type Path, stringOrEmpty, valueAt } from "../yaml/data.ts";
import { Evidence, evidenceFor } from "./known-devices.ts";

/** One of hwlabel's resources. */
export interface OfferedName {
  readonly name: string;
  readonly prefix: string;
}

/** A part of a manifest, and how strongly its words point to the device. */
export interface Clue {
  readonly evidence: number;
}

export interface OldEntry extends Clue {
  readonly path: Path;
  /** The resource's name, or the label's key. */
  readonly key: string;
}

/** An entry of a pod's `resourceClaims`. */
export interface PodClaim extends Clue {
  readonly path: Path;
  readonly name: string;
  /** The ResourceClaimTemplate or ResourceClaim behind it. */
  readonly source: { readonly kind: string; readonly name: string };
  /** That object, if it is in the same file. */
  readonly object?: ManifestObject;
  /** The entries of `resources.claims` that use it. */
  readonly uses: readonly { readonly container: TargetContainer; readonly path: Path }[];
  /** Whether it asks for hwlabel's own DeviceClass of this name already. */
  readonly isOurs: boolean;
}

/** A file's ResourceClaims and their templates, by `KIND/NAME`. */
export type ClaimObjects = ReadonlyMap<string, ManifestObject>;

// Not /dev/shm and the like, which are no hardware.
const DEVICE_PATH = /^\/dev\/(?!$|(shm|null|zero|u?random|log|mqueue|hugepages)\b)/;
// These plugins hand over any file, under any name. Another's resource counts only if its name gives the device away.
const GENERAL_PLUGIN = /^(squat\.ai|devic\.es|smarter-devices|akri\.sh)\//;
// The labels that go away with the tools that hwlabel replaces. It has none for the CPU, the kernel and so on.
const NFD_LABEL = /(^|\.)feature\.node\.kubernetes\.io\/(?!(cpu|kernel|memory|network|storage|system)-)/;
const OTHER_TOOLS_LABEL = /^(nudl\.[\w.]+|g4v\.dev|gpu\.intel\.com)\//;

/** Of several things of one kind, such as two serial ports, one that names the device rules the others out. */
export function strongest<Item extends Clue>(items: readonly Item[]): Item[] {
  const best = items.reduce((most, { evidence }) => Math.max(most, evidence), Evidence.unknown as number);
  return items.filter(({ evidence }) => evidence === best);
}

/** The entries of a list or mapping below an option of a pod or a container, wherever that option is written. */
export function optionEntries(target: Target, holder: OptionsMapping, key: string, ...steps: Path): Entry[] {
  const { manifest } = target.object;
  return optionPaths(manifest, holder, key).flatMap((path) => entriesAt(manifest.data, [...path, ...steps]));
}

/** Every device that the pods mount from the node, whichever it is. */
export function deviceVolumes(target: Target, { name }: OfferedName): (HostVolume & Clue)[] {
  return target.hostVolumes
    .filter(({ hostPath }) => DEVICE_PATH.test(hostPath))
    .map((volume) => ({ ...volume, evidence: evidenceFor(name, volume.hostPath) }));
}

export function oldResources(target: Target, container: TargetContainer, { name, prefix }: OfferedName): OldEntry[] {
  const found = ["limits", "requests"]
    .flatMap((group) => optionEntries(target, container, "resources", group))
    .filter(({ key }) => key.includes("/") && !key.startsWith(`${prefix}/`))
    .map(({ path, key }) => ({ path, key, evidence: evidenceFor(name, key) }));
  return strongest(found.filter(({ key, evidence }) => evidence === Evidence.certain || GENERAL_PLUGIN.test(key)));
}

/** What requires another tool's label. A preference, or a term that keeps the pod away, does no harm when that goes. */
export function oldSelectors(target: Target, { name }: OfferedName): OldEntry[] {
  const { data } = target.object.manifest;
  const clue = (path: Path, key: string): OldEntry => ({
    path,
    key,
    evidence: NFD_LABEL.test(key) || OTHER_TOOLS_LABEL.test(key) ? evidenceFor(name, key) : Evidence.none,
  });
  const selectors = optionEntries(target, target.pod, "nodeSelector").map(({ path, key }) => clue(path, key));
  const terms = optionEntries(target, target.pod, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms");
  const requirements = terms.flatMap((term) => {
    const expressions = entriesAt(data, [...term.path, "matchExpressions"]);
    const isAlone = expressions.length === 1 && !hasEntries(valueAt(term.value, ["matchFields"]));
    return (
      expressions
        .filter(({ value }) => !["NotIn", "DoesNotExist"].includes(stringOrEmpty(valueAt(value, ["operator"]))))
        // An empty term fits no node. Terms are alternatives, so one that would require nothing makes all needless.
        .map(({ path, value }) => clue(isAlone ? term.path.slice(0, -2) : path, stringOrEmpty(valueAt(value, ["key"]))))
    );
  });
  return strongest([...selectors, ...requirements]);
}

export function claimObjectsIn(objects: readonly ManifestObject[]): ClaimObjects {
  const claims = objects.filter(({ kind }) => kind === "ResourceClaim" || kind === "ResourceClaimTemplate");
  return new Map(claims.map((object) => [`${object.kind}/${object.name}`, object]));
}

/** The pod's claims for the device. Where a claim's own object is in another file, only the names can tell. */
export function claimsFor(target: Target, device: OfferedName, objects: ClaimObjects): PodClaim[] {
  const claims = optionEntries(target, target.pod, "resourceClaims").map(({ path, value }) => {
    const name = stringOrEmpty(valueAt(value, ["name"]));
    const template = stringOrEmpty(valueAt(value, ["resourceClaimTemplateName"]));
    const source = template
      ? { kind: "ResourceClaimTemplate", name: template }
      : { kind: "ResourceClaim", name: stringOrEmpty(valueAt(value, ["resourceClaimName"])) };
    const object = objects.get(`${source.kind}/${source.name}`);
    const classes = object ? requestsOf(object).map(({ className }) => className) : [];
    const isOurs = classes.includes(deviceClassName(device.name, device.prefix));
    const texts = object ? classes : [`${name} ${source.name}`];
    const evidence = isOurs ? Evidence.certain : Math.max(0, ...texts.map((text) => evidenceFor(device.name, text)));
    const uses = target.containers.flatMap((container) =>
      optionEntries(target, container, "resources", "claims")
        .filter((entry) => valueAt(entry.value, ["name"]) === name)
        .map((entry) => ({ container, path: entry.path })),
    );
    return { path, name, source, object, uses, isOurs, evidence };
  });
  return strongest(claims);
}

/** A container's claims for the device that the pod does not list here, as in a chart that takes the two apart. */
export function strayClaimUses(target: Target, container: TargetContainer, { name }: OfferedName): OldEntry[] {
  const listed = optionEntries(target, target.pod, "resourceClaims").map(({ value }) => valueAt(value, ["name"]));
  const uses = optionEntries(target, container, "resources", "claims").map(({ path, value }) => {
    const key = stringOrEmpty(valueAt(value, ["name"]));
    return { path, key, evidence: evidenceFor(name, key) };
  });
  return strongest(uses.filter(({ key }) => !listed.includes(key)));
}

/** What a claim needs for hwlabel's plugin to serve it, as the rest of a sentence that starts with its name. */
export function claimAdvice(object: ManifestObject | undefined, { name, prefix }: OfferedName): string {
  const change = `deviceClassName: ${deviceClassName(name, prefix)}`;
  if (!object) return `only needs ${change}, unless it has selectors or config for the old driver`;
  const hasConfig = hasEntries(fieldOf(object, ...devicesPath(object), "config"));
  const isSpecific = hasConfig || requestsOf(object).some(({ hasSelectors }) => hasSelectors);
  return isSpecific ? `needs ${change}, and must lose the old driver's selectors and config` : `only needs ${change}`;
}

export function requestsOf(object: ManifestObject): { className: string; hasSelectors: boolean }[] {
  const { data } = object.manifest;
  return entriesAt(data, [...object.path, ...devicesPath(object), "requests"]).flatMap(({ path, value }) => {
    const alternatives = entriesAt(data, [...path, "firstAvailable"]).map((each) => each.value);
    // Before resource.k8s.io/v1beta2, the fields of `exactly` stood in the request itself.
    return (alternatives.length > 0 ? alternatives : [valueAt(value, ["exactly"]) ?? value]).map((request) => ({
      className: stringOrEmpty(valueAt(request, ["deviceClassName"])),
      hasSelectors: hasEntries(valueAt(request, ["selectors"])),
    }));
  });
}

function devicesPath({ kind }: ManifestObject): Path {
  return kind === "ResourceClaim" ? ["spec", "devices"] : ["spec", "spec", "devices"];
}
