import { quoted } from "../text/printable.ts";
import { describeExpression } from "./expression.ts";
import { anyFound, combine, type Match, type Matcher } from "./match.ts";
import type { Expression } from "./rule.ts";

/** kernel.loadedmodule: names with no value, so only tests of existence can pass. */
export function moduleMatcher(modules: readonly string[] | undefined, complete: boolean): Matcher {
  const loaded = new Set(modules);
  const allSeen = complete && modules !== undefined;

  function matchModule(name: string, { ifPresent = false, ifAbsent }: Expression): Match {
    const isLoaded = loaded.has(name);
    const verdict = (isLoaded ? ifPresent : ifAbsent) ? "yes" : "no";
    return {
      verdict: allSeen || isLoaded || ifPresent === ifAbsent ? verdict : "unseen",
      detail: `module ${quoted(name)} is ${isLoaded ? "loaded" : "not loaded"}`,
      elements: [new Map([["Name", name]])],
    };
  }

  return {
    byExpressions: (expressions) =>
      combine([...expressions].map(([name, expression]) => matchModule(name, expression))),
    byName: (expression) => {
      const found = [...loaded].filter(expression.test).sort();
      const elements = found.map((name) => new Map([["Name", name]]));
      const detail =
        found.length > 0 ? `modules ${found.join(", ")}` : `no module is ${describeExpression(expression)}`;
      return anyFound(elements, detail, allSeen);
    },
  };
}
