import { isLabelKey, isLabelValue } from "./syntax.ts";

export type Labels = Readonly<Record<string, string>>;

export interface Requirement {
  readonly key: string;
  readonly operator: string;
  readonly values?: readonly string[] | null;
}

/** All of its requirements must hold. */
export interface Term {
  readonly matchExpressions?: readonly Requirement[] | null;
  readonly matchFields?: readonly Requirement[] | null;
}

export interface LabelSelector {
  readonly matchLabels?: Labels | null;
  readonly matchExpressions?: readonly Requirement[] | null;
}

/** Whether labels meet a requirement. As in the scheduler, one that is malformed is never met. */
export function meets(labels: Labels, requirement: Requirement): boolean {
  const { key, operator } = requirement;
  const values = requirement.values ?? [];
  if (!isLabelKey(key) || !values.every(isLabelValue)) return false;
  const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
  switch (operator) {
    case "In":
    case "NotIn":
      return values.length > 0 && (value !== undefined && values.includes(value)) === (operator === "In");
    case "Exists":
    case "DoesNotExist":
      return values.length === 0 && (value !== undefined) === (operator === "Exists");
    case "Gt":
    case "Lt": {
      const actual = int64(value);
      const bound = int64(values[0]);
      if (values.length !== 1 || actual === undefined || bound === undefined) return false;
      return operator === "Gt" ? actual > bound : actual < bound;
    }
    default:
      return false;
  }
}

export function meetsAll(labels: Labels, requirements: readonly Requirement[]): boolean {
  return requirements.every((requirement) => meets(labels, requirement));
}

/** An empty term matches no node, unlike an empty label selector. */
export function isEmptyTerm(term: Term): boolean {
  return !term.matchExpressions?.length && !term.matchFields?.length;
}

export function meetsFields(nodeName: string, term: Term): boolean {
  return (term.matchFields ?? []).every(({ key, operator, values }) => {
    if (values?.length !== 1 || (operator !== "In" && operator !== "NotIn")) return false;
    return ((key === "metadata.name" ? nodeName : "") === values[0]) === (operator === "In");
  });
}

export function requirementsOf({ matchLabels, matchExpressions }: LabelSelector): Requirement[] {
  const exact = Object.entries(matchLabels ?? {}).map(([key, value]) => ({ key, operator: "In", values: [value] }));
  return [...exact, ...(matchExpressions ?? [])];
}

/** In the syntax of `kubectl get -l`. */
export function formatRequirement({ key, operator, values }: Requirement): string {
  const list = (values ?? []).join(",");
  if (operator === "Exists") return key;
  if (operator === "DoesNotExist") return `!${key}`;
  if (operator === "Gt" || operator === "Lt") return `${key}${operator === "Gt" ? ">" : "<"}${list}`;
  if (values?.length === 1) return `${key}${operator === "In" ? "=" : "!="}${list}`;
  return `${key} ${operator.toLowerCase()} (${list})`;
}

export function formatSelector(selector: LabelSelector): string {
  return requirementsOf(selector).map(formatRequirement).join(",");
}

export function int64(text: string | undefined): bigint | undefined {
  return text !== undefined && /^\d+$/.test(text) && BigInt(text) < 2n ** 63n ? BigInt(text) : undefined;
}
