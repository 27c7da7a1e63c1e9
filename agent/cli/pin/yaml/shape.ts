import { PREFERRED, REQUIRED } from "../../../core/kube/types.ts";
import { didYouMean } from "../../../core/text/compare.ts";
import { UsageError } from "../../../core/text/errors.ts";
import { quoted } from "../../../core/text/printable.ts";
import { formatPath, isMapping, type Path, Unfilled, Verbatim, valueAt } from "./data.ts";
import { locationOf, type Manifest } from "./manifest.ts";

/** A string, any value, one of some words, a list, or a mapping in which `*` stands for every other key. */
export type Shape = "string" | "any" | Set<string> | readonly [Shape] | { readonly [key: string]: Shape };

const OPERATORS = new Set(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]);
const REQUIREMENT: Shape = { key: "string", operator: OPERATORS, values: ["string"] };
const TERM: Shape = { matchExpressions: [REQUIREMENT], matchFields: [REQUIREMENT] };
export const LABELS_SHAPE: Shape = { "*": "string" };
export const SELECTOR: Shape = { matchLabels: LABELS_SHAPE, matchExpressions: [REQUIREMENT] };
const POD_AFFINITY: Shape = { [REQUIRED]: [{ labelSelector: SELECTOR, "*": "any" }], [PREFERRED]: "any" };

export const POD_SPEC: Shape = {
  nodeSelector: LABELS_SHAPE,
  affinity: {
    nodeAffinity: { [REQUIRED]: { nodeSelectorTerms: [TERM] }, [PREFERRED]: [{ weight: "any", preference: TERM }] },
    podAffinity: POD_AFFINITY,
    podAntiAffinity: POD_AFFINITY,
    "*": "any",
  },
  "*": "any",
};

export const MAPPING: Shape = { "*": "any" };
export const CONTAINER: Shape = { resources: { limits: MAPPING, requests: MAPPING, "*": "any" }, "*": "any" };

/** Refuses, with the line and the field, what the API server would refuse and a merge would misread. */
export function checkShape(manifest: Manifest, path: Path, shape: Shape, optional = true): void {
  const value = valueAt(manifest.data, path);
  if (shape === "any" || (optional && (value === undefined || value === null))) return;
  const refuse = (problem: string, at = path): never => {
    throw new UsageError(`${locationOf(manifest, at)}: ${formatPath(at)}: ${problem}`);
  };
  const expected = (what: string, remedy = ""): never => refuse(`expected ${what}, got ${describe(value)}${remedy}`);

  if (shape === "string") {
    if (typeof value !== "string" && !(value instanceof Unfilled))
      expected("a string", /^(a |nothing)/.test(describe(value)) ? "" : "; put it in quotes");
  } else if (shape instanceof Set) {
    if (typeof value !== "string" || !shape.has(value)) expected(`one of ${[...shape].join(", ")}`);
  } else if (Array.isArray(shape)) {
    const items = Array.isArray(value) ? value : expected("a list");
    for (const index of items.keys()) checkShape(manifest, [...path, index], shape[0], false);
  } else {
    const fields = new Map(Object.entries(shape));
    const keys = Object.keys(isMapping(value) ? value : expected("a mapping"));
    const needed = shape === REQUIREMENT ? ["key", "operator"] : [];
    for (const key of new Set([...keys, ...needed])) {
      const child =
        fields.get(key) ?? fields.get("*") ?? refuse(`unknown field${didYouMean(key, fields.keys())}`, [...path, key]);
      checkShape(manifest, [...path, key], child, !needed.includes(key));
    }
  }
}

function describe(value: unknown): string {
  if (value === undefined || value === null) return "nothing";
  if (value instanceof Verbatim) return value.source;
  if (typeof value === "object") return Array.isArray(value) ? "a list" : "a mapping";
  return typeof value === "string" ? quoted(value) : String(value);
}
