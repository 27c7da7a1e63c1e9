import { isDeepStrictEqual } from "node:util";
import { UsageError } from "../../../core/text/errors.ts";
import { type Edit, hasEntries, isMapping, type Path, valueAt } from "../yaml/data.ts";
import { locationOf, type Manifest } from "../yaml/manifest.ts";
import { formatPath } from "../yaml/path.ts";
import { checkShape, type Shape } from "../yaml/shape.ts";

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
