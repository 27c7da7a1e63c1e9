import { printable, quoted } from "../text/printable.ts";
import type { DeviceFeature } from "./instances.ts";

export interface NfdRuleSet {
  /** In the order in which they run. */
  readonly rules: readonly NfdRule[];
  /** Each with file:line, the rule's name and the reason. */
  readonly warnings: readonly string[];
  readonly needsModules: boolean;
}

export interface NfdRule {
  readonly name: string;
  /** file:line */
  readonly place: string;
  readonly matchFeatures: readonly NfdTerm[];
  readonly matchAny: readonly (readonly NfdTerm[])[];
  readonly labels: Outputs;
  readonly vars: Outputs;
}

export type NfdTerm = FeatureTerm | UnsupportedTerm;

export interface FeatureTerm {
  readonly feature: DeviceFeature | "kernel.loadedmodule" | "kernel.enabledmodule" | "rule.matched";
  /** The feature's name ignores case, but a template must spell it as the term does. */
  readonly spelling: string;
  /** In the order of their names. */
  readonly expressions?: ReadonlyMap<string, Expression>;
  readonly matchName?: Expression;
}

/** Stands for what cannot be evaluated, so that later rules do not take it for a mismatch. */
export interface UnsupportedTerm {
  readonly feature: "unsupported";
  readonly reason: string;
}

export interface Expression {
  readonly op: string;
  readonly values: readonly string[];
  /** Set if the result depends only on whether the element exists. */
  readonly ifPresent?: boolean;
  readonly ifAbsent: boolean;
  /** Throws a RuleError for a value that cannot be compared. */
  readonly test: (value: string) => boolean;
}

export interface Outputs {
  readonly fixed: ReadonlyMap<string, string>;
  readonly template?: Template;
  /** All that the template could give, even if it cannot be run. */
  readonly templateShapes: readonly OutputShape[];
}

/** A label or var that a rule may set: its key or the start of it, and its value if that is known. */
export interface OutputShape {
  readonly key: string;
  readonly wholeKey: boolean;
  readonly value?: string;
}

export type Template = readonly TemplatePart[];

export type TemplatePart =
  | { readonly kind: "text"; readonly text: string }
  | { readonly kind: "value"; readonly operand: Printable }
  /** Prints nothing, but fails if its operand does. */
  | { readonly kind: "variable"; readonly operand: Operand }
  | { readonly kind: "range"; readonly feature: string; readonly body: Template };

/** What an action works out, with its variables resolved. */
export type Operand = Elements | Element | Printable;

type Elements = { readonly kind: "elements"; readonly feature: string };

export type Element =
  /** `depth` counts the enclosing ranges from the outermost, which is 0. */
  | { readonly kind: "current"; readonly depth: number }
  | { readonly kind: "item"; readonly feature: string; readonly position: number };

/** An element that lacks the field fails the rule, except under `index`, where it gives empty text. */
type Field = { readonly kind: "field"; readonly of: Element; readonly name: string; readonly optional: boolean };

export type Printable = Field | { readonly kind: "length"; readonly of: Elements | Field };

/** Stops one rule, and no other. */
export class RuleError extends Error {
  constructor(
    message: string,
    readonly line?: number,
  ) {
    super(message);
  }
}

export function termsOf(rule: NfdRule): NfdTerm[] {
  return [...rule.matchFeatures, ...rule.matchAny.flat()];
}

export function orElse<Result>(attempt: () => Result, recover: (error: RuleError) => Result): Result {
  try {
    return attempt();
  } catch (error) {
    if (error instanceof RuleError) return recover(error);
    throw error;
  }
}

export function ruleWarning({ name, place }: Pick<NfdRule, "name" | "place">, message: string): string {
  return printable(`${place}: rule ${quoted(name)}: ${message}`);
}
