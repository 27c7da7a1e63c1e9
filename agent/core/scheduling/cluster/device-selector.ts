import { type ASTNode, Environment, type ParseResult } from "@marcbachmann/cel-js";
import type { SliceDevice } from "../../kube/types.ts";
import { messageOf } from "../../text/errors.ts";

export interface Selectable extends Pick<SliceDevice, "attributes"> {
  readonly driver: string;
}

/** Whether a device is selected, or why that cannot be decided. */
export type SelectorResult = boolean | { readonly problem: string };

/** A term such as `device.attributes["hwlabel"].serial == "6c3f1a"`. */
export interface AttributeEquality {
  readonly domain: string;
  readonly name: string;
  readonly value: string;
}

const CEL = new Environment({ enableOptionalTypes: true }).registerVariable("device", "map");
// The library refuses a value of a type that it does not know.
const UNREADABLE = Symbol("version");

function programOf(expression: string): ParseResult | { readonly problem: string } {
  // The library's regular expressions are not RE2's, and one from a tenant's claim could run for ever.
  const unjudged = /\b(matches|capacity)\b/.exec(expression)?.[1];
  if (unjudged) return { problem: `${unjudged} is not judged` };
  try {
    return CEL.parse(expression);
  } catch (error) {
    return problemOf(error);
  }
}

/** Capacities and versions are left out, so an expression that reads one has a problem, never a wrong answer. */
export function compileSelectors(expressions: readonly string[]): (device: Selectable) => SelectorResult {
  const programs = expressions.map(programOf);
  return (selectable) => {
    let device: object | undefined;
    try {
      for (const program of programs) {
        if ("problem" in program) return program;
        device ??= { driver: selectable.driver, attributes: attributesByDomain(selectable) };
        if (program({ device }) !== true) return false;
      }
      return true;
    } catch (error) {
      return problemOf(error);
    }
  };
}

export function attributesByDomain({ driver, attributes = {} }: Selectable): Map<string, Map<string, unknown>> {
  const domains = new Map<string, Map<string, unknown>>();
  for (const [key, { string, int, bool }] of Object.entries(attributes)) {
    const slash = key.indexOf("/");
    const domain = slash < 0 ? driver : key.slice(0, slash);
    const value = string ?? bool ?? (int === undefined ? UNREADABLE : BigInt(int));
    domains.set(domain, (domains.get(domain) ?? new Map()).set(key.slice(slash + 1), value));
  }
  return domains;
}

/** The equalities without which an expression is false, so that an index can find the devices that it may select. */
export function equalitiesIn(expression: string): AttributeEquality[] {
  const visit = (node: ASTNode): AttributeEquality[] => {
    if (node.op === "&&") return node.args.flatMap(visit);
    if (node.op !== "==") return [];
    const [root, field, domain, name, ...rest] = pathOf(node.args[0]) ?? [];
    const value = stringOf(node.args[1]);
    const isAttribute = root === "device" && field === "attributes" && rest.length === 0;
    return isAttribute && domain && name && value !== undefined ? [{ domain, name, value }] : [];
  };
  const program = programOf(expression);
  return "problem" in program ? [] : visit(program.ast);
}

/** `a.b["c"]` as `[a, b, c]`; undefined for any other kind of expression. */
function pathOf(node: ASTNode): string[] | undefined {
  if (node.op === "id") return [node.args];
  if (node.op !== "." && node.op !== "[]") return undefined;
  const parent = pathOf(node.args[0]);
  const key = node.op === "." ? node.args[1] : stringOf(node.args[1]);
  return parent && key !== undefined ? [...parent, key] : undefined;
}

function stringOf(node: ASTNode): string | undefined {
  return node.op === "value" && typeof node.args === "string" ? node.args : undefined;
}

function problemOf(error: unknown): { readonly problem: string } {
  return { problem: messageOf(error).split("\n")[0] ?? "" };
}
