import { Environment } from "@marcbachmann/cel-js";
import type { SliceDevice } from "../../kube/types/resource.ts";
import { messageOf } from "../../text/errors.ts";
import type { Cluster } from "./cluster.ts";
import { perQuery } from "./memo.ts";

export interface Selectable extends Pick<SliceDevice, "attributes"> {
  readonly driver: string;
}

/** Whether a device is selected, or why that cannot be decided. */
export type SelectorResult = boolean | { readonly problem: string };

const CEL = new Environment({ enableOptionalTypes: true }).registerVariable("device", "map");
// The library refuses a value of a type that it does not know.
const UNREADABLE = Symbol("version");

const programOf = perQuery((_, expression: string) => {
  // The library's regular expressions are not RE2's, and one from a tenant's claim could run for ever.
  const unjudged = /\b(matches|capacity)\b/.exec(expression)?.[1];
  if (unjudged) throw new Error(`${unjudged} is not judged`);
  return CEL.parse(expression);
});

/** Capacities and versions are left out, so an expression that reads one has a problem, never a wrong answer. */
export function select(
  cluster: Cluster,
  expressions: readonly string[],
  { driver, attributes = {} }: Selectable,
): SelectorResult {
  const domains = new Map<string, Map<string, unknown>>();
  for (const [key, { string, int, bool }] of Object.entries(attributes)) {
    const slash = key.indexOf("/");
    const domain = slash < 0 ? driver : key.slice(0, slash);
    const value = string ?? bool ?? (int === undefined ? UNREADABLE : BigInt(int));
    domains.set(domain, (domains.get(domain) ?? new Map()).set(key.slice(slash + 1), value));
  }
  try {
    const device = { driver, attributes: domains };
    return expressions.every((expression) => programOf(cluster, expression)({ device }) === true);
  } catch (error) {
    return { problem: messageOf(error).split("\n")[0] ?? "" };
  }
}
