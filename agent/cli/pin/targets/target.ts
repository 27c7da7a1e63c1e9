// The pods that pin edits, in one form for workloads and for charts, and how to read and set their options.

import { isDeepStrictEqual } from "node:util";
import type { LabelSelector, Labels } from "../../../core/labels/selector.ts";
import { UsageError } from "../../../core/text/errors.ts";
import { quoted } from "../../../core/text/printable.ts";
import { type Edit, formatPath, hasEntries, isMapping, type Path, valueAt } from "../yaml/data.ts";
import { locationOf, type Manifest } from "../yaml/manifest.ts";
import { checkShape, type Shape } from "../yaml/shape.ts";
import type { ManifestObject } from "./objects.ts";

/** The pods to pin: those of a workload, of a chart's controller, or of whatever --path names. */
export interface Target {
  readonly object: ManifestObject;
  /** For messages. */
  readonly title: string;
  /** What holds, or will hold, `affinity`. */
  readonly pod: OptionsMapping;
  readonly containers: readonly TargetContainer[];
  readonly hostVolumes: readonly HostVolume[];
  readonly rollout?: Rollout;
  /** Whether the file is laid over another, as a Kustomize patch or a second values file is. */
  readonly isPatch: boolean;
  /** What selects the pods, and their labels, if the file says. */
  readonly replicas: () => Replicas | undefined;
  readonly warnings?: readonly string[];
}

export interface TargetContainer extends OptionsMapping {
  readonly name: string;
  readonly isInit?: boolean;
}

/** A path of the node that the pods have as a volume. */
export interface HostVolume {
  readonly hostPath: string;
  /** Where each container that mounts it sees it, by the container's name. */
  readonly mountPaths: ReadonlyMap<string, string>;
  /** The entries of the document that define it and mount it. */
  readonly entries: readonly Path[];
  /** Whether those entries serve another of the chart's controllers too. */
  readonly isShared: boolean;
}

/** A rolling update, with its fields as the file gives them. */
export interface Rollout {
  readonly kind: "Deployment" | "DaemonSet";
  readonly replicas?: unknown;
  readonly maxUnavailable?: unknown;
  readonly maxSurge?: unknown;
  /** The setting that would stop an old pod first. */
  readonly remedy: string;
}

export interface Replicas {
  readonly selector: LabelSelector;
  readonly labels: Labels;
}

/** Which pods of a file to pin, and what of them. */
export interface Choice {
  readonly path?: Path;
  readonly name?: string;
  readonly controller?: string;
  /** The key that the edit is for, and that --path may end in to have what is missing created. */
  readonly key: "affinity" | "resources";
  /** The lists that the edit adds to, below `affinity`. */
  readonly lists: readonly Path[];
}

/** What one part of a request does to a target. */
export interface Change {
  /** What holds afterwards, as in "requires hwlabel/zigbee". */
  readonly state: string;
  readonly edits: readonly OptionEdit[];
  readonly warnings: readonly string[];
}

/** How an error about a target begins. */
export function headingOf({ object, title, pod }: Target, path: Path = [...pod.path, "affinity"]): string {
  return `${locationOf(object.manifest, path)}: ${title}`;
}

/** A mapping with the options of a pod or a container. In a chart's values, what it lacks comes from defaults. */
export interface OptionsMapping {
  readonly path: Path;
  readonly defaults?: Defaults;
}

export interface Defaults {
  readonly path: Path;
  /** Whether an option of the holder's own is merged into the default, or takes its place whole. */
  readonly merge: boolean;
  /** Whether no other holder can get these defaults. */
  readonly exclusive: boolean;
}

export interface OptionEdit extends Edit {
  /** What the user would not expect to find in it. */
  readonly note?: string;
}

export function checkOptionsMapping(manifest: Manifest, { path, defaults }: OptionsMapping, shape: Shape): void {
  checkShape(manifest, path, shape);
  if (defaults) checkShape(manifest, defaults.path, shape);
}

/** The value that takes effect. */
export function optionOf(manifest: Manifest, holder: OptionsMapping, key: string): unknown {
  const { own, fallback } = layersOf(manifest, holder, key);
  if (!hasEntries(fallback)) return own;
  return holder.defaults?.merge || !hasEntries(own) ? merged(fallback, own) : own;
}

/** The places of an option that take effect: the holder's own, the default, or both where the chart merges them. */
export function optionPaths(manifest: Manifest, holder: OptionsMapping, key: string): Path[] {
  const own = [...holder.path, key];
  if (!holder.defaults) return [own];
  const fallback = [...holder.defaults.path, key];
  const value = valueAt(manifest.data, own) ?? {};
  const isSet = typeof value !== "object" || hasEntries(value);
  if (!isSet) return [fallback];
  return holder.defaults.merge && isMapping(value) ? [own, fallback] : [own];
}

/** The edit that makes a value take effect for this holder and no other. */
export function setOption(manifest: Manifest, holder: OptionsMapping, key: string, value: unknown): OptionEdit {
  const { own, fallback } = layersOf(manifest, holder, key);
  const path = [...holder.path, key];
  const { defaults } = holder;
  if (!defaults || !hasEntries(fallback)) return { path, value };
  if (defaults.merge) return { path, value: withChanges(own, merged(fallback, own), value) };
  if (hasEntries(own)) return { path, value };

  const shared = [...defaults.path, key];
  if (key === "affinity" && isMapping(own)) {
    const problem = `an empty affinity cancels ${formatPath(shared)} from version 4 of the chart on, but not before`;
    throw new UsageError(`${locationOf(manifest, path)}: ${problem}; remove it, or give it a value`);
  }
  if (defaults.exclusive) return { path: shared, value };
  return { path, value, note: `${formatPath(shared)} is copied, since ${formatPath(path)} takes its place` };
}

function layersOf(
  { data }: Manifest,
  { path, defaults }: OptionsMapping,
  key: string,
): { own: unknown; fallback: unknown } {
  return { own: valueAt(data, [...path, key]), fallback: defaults && valueAt(data, [...defaults.path, key]) };
}

/** As Helm's templates merge: mappings key by key, and lists whole. */
function merged(fallback: unknown, own: unknown): unknown {
  if (!isMapping(fallback) || !isMapping(own)) return own ?? fallback;
  const keys = new Set([...Object.keys(fallback), ...Object.keys(own)]);
  return Object.fromEntries([...keys].map((key) => [key, merged(valueAt(fallback, [key]), valueAt(own, [key]))]));
}

/** `own` with all that differs between `before` and `after`. */
function withChanges(own: unknown, before: unknown, after: unknown): unknown {
  if (!isMapping(after)) return after;
  const changes = Object.entries(after)
    .filter(([key, value]) => !isDeepStrictEqual(valueAt(before, [key]), value))
    .map(([key, value]) => [key, withChanges(valueAt(own, [key]), valueAt(before, [key]), value)]);
  return { ...(isMapping(own) && own), ...Object.fromEntries(changes) };
}

const MAX_LISTED = 20;

/** The name that its flag gave, or else the only one. With several, the error asks which. */
export function chooseOne(
  what: "controller" | "container",
  names: readonly string[],
  chosen: string | undefined,
  heading: () => string,
): string {
  const name = chosen ?? (names.length === 1 ? names[0] : undefined);
  if (name !== undefined && names.includes(name)) return name;
  const problem = chosen === undefined ? `which ${what}?` : `it has no ${what} ${quoted(chosen)} that runs.`;
  const listed = names.slice(0, MAX_LISTED).join(", ") + (names.length > MAX_LISTED ? ", ..." : "");
  throw new UsageError(`${heading()}: ${problem} Give --${what} with one of: ${listed}`);
}

/** The target's rolling update, if it stops no old pod until a new one is ready. */
export function waitingRollout({ rollout }: Target): Rollout | undefined {
  return rollout && startsNewPodFirst(rollout) ? rollout : undefined;
}

function startsNewPodFirst({ kind, replicas, maxUnavailable, maxSurge }: Rollout): boolean {
  const count = typeof replicas === "number" && replicas > 0 ? replicas : 1;
  if (kind === "DaemonSet") return scaled(maxSurge ?? 0, count) > 0;
  // Kubernetes rounds maxUnavailable down and maxSurge up, and stops one pod if both come to 0.
  return scaled(maxUnavailable ?? "25%", count) < 1 && scaled(maxSurge ?? "25%", count) > 0;
}

function scaled(amount: unknown, count: number): number {
  const text = String(amount);
  return text.endsWith("%") ? (Number(text.slice(0, -1)) * count) / 100 : Number(text);
}
