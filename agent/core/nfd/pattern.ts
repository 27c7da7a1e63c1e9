import { LRUCache } from "lru-cache";
import { RE2JS } from "re2js";
import { messageOf } from "../text/errors.ts";
import { quoted } from "../text/printable.ts";
import { RuleError } from "./rule.ts";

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
export function readPattern(source: string, budget: PatternBudget): (value: string) => boolean {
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
