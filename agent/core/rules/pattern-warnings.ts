import { quoted } from "../text/printable.ts";
import type { Glob } from "./glob.ts";
import { isRange, type Match, type Rule, TEXT_FIELDS } from "./rule.ts";

const MAX_WARNINGS = 20;
const CHARACTER_CLASS = /\[[!^]?(?:(?:\w-\w)+|\d+)\]\+?/g;
const REGULAR_EXPRESSION = /^\^|\$$|^\.\*|\\d|\w\|\w|\{\w+,\w/;
const COMPARISON = /^([<>])=?\s*([+-]?[\d.]+\w*)$/;

/** Warns of text that is written in another tool's syntax. Here it is literal, so it would never match. */
export function patternWarnings(rules: readonly Rule[], exclude: readonly Match[]): string[] {
  return [
    ...rules.flatMap(({ origin, name, match }) =>
      match.flatMap(adviceFor).map((advice) => `${origin}: rule ${name}: ${advice}`),
    ),
    ...exclude.flatMap(adviceFor).map((advice) => `exclude: ${advice}`),
  ].slice(0, MAX_WARNINGS);
}

function adviceFor(match: Match): string[] {
  const advice: string[] = [];
  const check = (field: string, globs: readonly Glob[], isAttribute: boolean): void => {
    for (const glob of globs) {
      const remedy = (isAttribute && comparisonRemedy(glob)) || patternRemedy(glob);
      if (remedy) advice.push(`${field}: ${quoted(glob)} ${remedy}`);
    }
  };
  for (const field of TEXT_FIELDS) check(field, match[field] ?? [], false);
  for (const [name, test] of match.attributes ?? []) if (!isRange(test)) check(`attributes.${name}`, test, true);
  return [...advice, ...(match.not ?? []).flatMap(adviceFor)];
}

function comparisonRemedy(glob: Glob): string | undefined {
  const [, sign, number] = COMPARISON.exec(glob) ?? [];
  return sign && `is matched as text; to compare numbers, write {${sign === ">" ? "atLeast" : "atMost"}: ${number}}`;
}

function patternRemedy(glob: Glob): string | undefined {
  const literal = "is matched as it is written, since only * and ? are wildcards";
  if (REGULAR_EXPRESSION.test(glob)) return `${literal}; write those, or a list of alternatives`;
  const simpler = glob.replace(CHARACTER_CLASS, (found) => (found.endsWith("+") ? "?*" : "?"));
  return simpler === glob ? undefined : `${literal}; write ${quoted(simpler)}, or a list of alternatives`;
}
