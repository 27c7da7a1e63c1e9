import { printable, quoted } from "../text/printable.ts";
import type { Attributes } from "./instances.ts";
import { type Element, type Operand, type Printable, RuleError, type Template } from "./rule.ts";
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

interface Data {
  readonly matched: Matched;
  /** The current element of each open range. */
  readonly elements: readonly Attributes[];
}

const MAX_WORK = 200_000;
const STEP = 10;
/**
 * What is known of the line that is being written. `inValue` is true after its `=`, and `spansRange` once a range has
 * begun, gone round or ended in the middle of it. Text after that, or a computed value, makes the line fragile.
 */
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
      } else if (part.kind === "variable") {
        check(part.operand, { matched, elements });
      } else if (part.kind === "value") {
        line.fragile ||= line.inValue || restsOnWholeList(part.operand);
        // Escaped, so that a line break in a device's serial cannot start a label of its own.
        write(printable(textOf(part.operand, { matched, elements })));
      } else {
        for (const element of listOf(part.feature, matched, "ranges over")) {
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

function check(operand: Operand, data: Data): void {
  if (operand.kind === "elements") listOf(operand.feature, data.matched);
  else if (operand.kind === "current" || operand.kind === "item") elementOf(operand, data);
  else textOf(operand, data);
}

function textOf(operand: Printable, data: Data): string {
  if (operand.kind === "length") {
    const { of } = operand;
    return String(of.kind === "field" ? Buffer.byteLength(textOf(of, data)) : listOf(of.feature, data.matched).length);
  }
  const value = elementOf(operand.of, data)?.get(operand.name);
  if (value !== undefined || operand.optional) return value ?? "";
  throw new RuleError(`the template reads .${operand.name}, which a matched element lacks`);
}

function elementOf(element: Element, { matched, elements }: Data): Attributes | undefined {
  if (element.kind === "current") return elements[element.depth];
  const { feature, position } = element;
  const list = listOf(feature, matched);
  if (position < list.length) return list[position];
  throw new RuleError(`the template reads index ${position} of .${feature}, whose length is ${list.length}`);
}

function listOf(feature: string, matched: Matched, verb = "reads"): readonly Attributes[] {
  const list = matched.get(feature);
  if (!list) throw new RuleError(`the template ${verb} .${feature}, which the matching terms do not name`);
  return list;
}

function restsOnWholeList(operand: Operand): boolean {
  return operand.kind === "field" || operand.kind === "length"
    ? restsOnWholeList(operand.of)
    : operand.kind !== "current";
}
