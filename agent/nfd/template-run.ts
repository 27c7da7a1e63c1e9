import { printable, quoted } from "../text/printable.ts";
import type { Attributes } from "./instances.ts";
import { RuleError, type Template } from "./rule.ts";
import { splitAtEquals } from "./template-parse.ts";

/** The elements that matched, by feature. */
export type Matched = ReadonlyMap<string, readonly Attributes[]>;

export interface TemplateOutput {
  readonly key: string;
  readonly value: string;
  /** Whether one more element could have changed this line, rather than only added others. */
  readonly fragile: boolean;
}

/** What is left for the templates of all rules in one evaluation, in characters. */
export interface TemplateBudget {
  work: number;
}

const MAX_WORK = 200_000;
const STEP = 10;
const NEW_LINE = { text: "", blank: true, inValue: false, spansRange: false, fragile: false };

export function newTemplateBudget(): TemplateBudget {
  return { work: 5 * MAX_WORK };
}

/** Runs once for each group of terms that matched, within one limit on work. Throws a RuleError. */
export function runTemplate(template: Template, groups: readonly Matched[], budget: TemplateBudget): TemplateOutput[] {
  const outputs: TemplateOutput[] = [];
  let work = 0;
  let line = { ...NEW_LINE };

  function charge(amount: number): void {
    work += amount;
    budget.work -= amount;
    if (budget.work < 0) throw new RuleError("the templates of all rules together give too much text");
    if (work > MAX_WORK) throw new RuleError("the template gives too much text; range over fewer elements");
  }

  function endLine(): void {
    const [key, value] = splitAtEquals(line.text.trim());
    if (value !== undefined) outputs.push({ key, value, fragile: line.fragile });
    else if (key !== "") throw new RuleError(`the template gives ${quoted(key)}; expected key=value`);
    line = { ...NEW_LINE };
  }

  function write(text: string): void {
    charge(text.length);
    for (const [index, piece] of text.split("\n").entries()) {
      if (index > 0) endLine();
      line.text += piece;
      if (piece.trim() === "") continue;
      line.blank = false;
      line.inValue ||= piece.includes("=");
      line.fragile ||= line.spansRange;
    }
  }

  function run(parts: Template, matched: Matched, elements: readonly Attributes[]): void {
    for (const part of parts) {
      charge(STEP);
      if (part.kind === "text") {
        write(part.text);
      } else if (part.kind === "field") {
        const value = elements[part.depth]?.get(part.name);
        if (value === undefined) throw new RuleError(`the template reads .${part.name}, which a matched element lacks`);
        line.fragile ||= line.inValue;
        // Escaped, so that a line break in a device's serial cannot start a label of its own.
        write(printable(value));
      } else {
        const found = matched.get(part.feature);
        if (!found)
          throw new RuleError(`the template ranges over .${part.feature}, which the matching terms do not name`);
        for (const element of found) {
          line.spansRange ||= !line.blank;
          const before = line;
          run(part.body, matched, [...elements, element]);
          line.fragile ||= line === before && !line.blank;
        }
        line.spansRange ||= !line.blank;
      }
    }
  }

  for (const matched of groups) {
    run(template, matched, []);
    endLine();
  }
  return outputs;
}
