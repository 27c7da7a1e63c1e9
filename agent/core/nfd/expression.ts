import { LRUCache } from "lru-cache";
import { RE2JS } from "re2js";
import { messageOf } from "../text/errors.ts";
import { quoted } from "../text/printable.ts";
import { suggestion } from "./fields.ts";
import { type Expression, orElse, RuleError } from "./rule.ts";

type Test = Expression["test"];

const VERSION = /^v?(\d+)(?:\.(\d+))?(?:\.(\d+))?(?:-[\dA-Za-z.-]+)?(?:\+[\dA-Za-z.-]+)?$/;

/** Whether the result of a comparison with one of an operator's values passes. */
type Bound = (order: number) => boolean;
const above: Bound = (order) => order > 0;
const atLeast: Bound = (order) => order >= 0;
const below: Bound = (order) => order < 0;
const atMost: Bound = (order) => order <= 0;
const COMPARISONS = new Map([
  ["Gt", [above]],
  ["Ge", [atLeast]],
  ["Lt", [below]],
  ["Le", [atMost]],
  ["GtLt", [above, below]],
  ["GeLe", [atLeast, atMost]],
]);
const LIST_OPERATORS = ["In", "NotIn", "InRegexp"];
const OPERATORS = [...LIST_OPERATORS, "Exists", "DoesNotExist", ...COMPARISONS.keys(), "IsTrue", "IsFalse"];

/** Throws a RuleError for what NFD would refuse to evaluate. The empty operator matches anything. */
export function compileExpression(
  op: string,
  values: readonly string[],
  type: string,
  budget: PatternBudget,
): Expression {
  checkOperator(op, values.length);
  const ifAbsent = op === "" || op === "DoesNotExist";
  if (ifAbsent || op === "Exists") {
    const ifPresent = op !== "DoesNotExist";
    return { op, values, ifAbsent, ifPresent, test: () => ifPresent };
  }
  return { op, values, ifAbsent, test: valueTest(op, values, type, budget) };
}

export function passes(expression: Expression, value: string | undefined): boolean {
  return value === undefined ? expression.ifAbsent : expression.test(value);
}

/** Undefined if the value cannot be compared. */
export function tryPasses(expression: Expression, value: string | undefined): boolean | undefined {
  return orElse<boolean | undefined>(
    () => passes(expression, value),
    () => undefined,
  );
}

export function describeExpression({ op, values }: Expression): string {
  const shown = [...values.slice(0, 8).map(quoted), ...(values.length > 8 ? ["..."] : [])];
  return values.length === 0 ? op : `${op} [${shown.join(", ")}]`;
}

function checkOperator(op: string, count: number): void {
  if (op === "" && count > 0) throw new RuleError("a value needs an op, such as In");
  if (op !== "" && !OPERATORS.includes(op)) throw new RuleError(`unknown op ${quoted(op)}${suggestion(op, OPERATORS)}`);
  const wanted = COMPARISONS.get(op)?.length ?? 0;
  if (LIST_OPERATORS.includes(op)) {
    if (count === 0) throw new RuleError(`${op} takes at least one value, got none`);
  } else if (count !== wanted) {
    throw new RuleError(`${op} takes ${["no value", "one value", "two values"][wanted]}, got ${count}`);
  }
}

function valueTest(op: string, values: readonly string[], type: string, budget: PatternBudget): Test {
  const comparison = COMPARISONS.get(op);
  if (comparison) return comparisonTest(comparison, values, type);
  if (op === "InRegexp") {
    const patterns = values.map((pattern) => readPattern(pattern, budget));
    return (value) => patterns.some((matches) => matches(value));
  }
  if (op === "IsTrue") return (value) => value === "true";
  if (op === "IsFalse") return (value) => value === "false";
  const listed = new Set(values);
  return op === "NotIn" ? (value) => !listed.has(value) : (value) => listed.has(value);
}

function comparisonTest(passing: readonly Bound[], values: readonly string[], type: string): Test {
  if (type !== "" && type !== "version")
    throw new RuleError(`unknown type ${quoted(type)}; expected "version" or none`);
  const read = type === "version" ? readVersion : readInteger;
  const bounds = values.map(read);
  const [low, high] = bounds;
  if (type === "" && low && high && compare(low, high) >= 0) {
    throw new RuleError("the first value must be less than the second");
  }
  return (value) => bounds.every((bound, index) => passing[index]?.(compare(read(value), bound)));
}

function readInteger(text: string): bigint[] {
  const number = /^[+-]?\d{1,256}$/.test(text) ? BigInt(text) : undefined;
  if (number === undefined || BigInt.asIntN(64, number) !== number) {
    throw new RuleError(`${quoted(text)} is not a decimal number`);
  }
  return [number];
}

/** As in NFD, what follows the three numbers plays no part. */
function readVersion(text: string): bigint[] {
  const parts = text.length <= 256 ? VERSION.exec(text) : null;
  if (!parts) throw new RuleError(`${quoted(text)} is not a version`);
  return [1, 2, 3].map((group) => BigInt(parts[group] ?? 0));
}

function compare(left: readonly bigint[], right: readonly bigint[]): number {
  const differences = left.map((part, index) => part - (right[index] ?? 0n));
  return Math.sign(Number(differences.find((difference) => difference !== 0n) ?? 0));
}

/** What is left for the regular expressions of all rules together, in compiled instructions. */
export interface PatternBudget {
  instructions: number;
}

const MAX_LENGTH = 1024;
const MAX_INSTRUCTIONS = 5000;
const OVERHEAD_IN_INSTRUCTIONS = 20;

// Compiled, a whole budget of patterns is larger than the chart's memory limit. Those past this size are compiled at each scan.
const compiled = new LRUCache<string, RE2JS>({
  maxSize: 15_000,
  sizeCalculation: (pattern) => pattern.programSize() + OVERHEAD_IN_INSTRUCTIONS,
  memoMethod: (source) => RE2JS.compile(source),
});

export function newPatternBudget(): PatternBudget {
  return { instructions: 200_000 };
}

/** Throws a RuleError for a pattern that is invalid or too large. */
function readPattern(source: string, budget: PatternBudget): (value: string) => boolean {
  const refusal = (reason: string): RuleError => new RuleError(`the pattern ${quoted(source)} ${reason}`);
  if (source.length > MAX_LENGTH) throw refusal(`is over ${MAX_LENGTH} characters; split it`);
  if (budget.instructions <= 0) throw refusal("is one too many: those before it fill the space for patterns");
  let size: number;
  try {
    size = compiled.memo(source).programSize();
  } catch (error) {
    throw refusal(`is not valid RE2 (${messageOf(error)})`);
  }
  budget.instructions -= size;
  if (size > MAX_INSTRUCTIONS) throw refusal("is too large; lower its repeat counts");
  return (value) => compiled.memo(source).test(value);
}
