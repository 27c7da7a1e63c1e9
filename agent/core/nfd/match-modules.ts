import type { Scan } from "../devices/device.ts";
import { quoted } from "../text/printable.ts";
import { describeExpression } from "./expression.ts";
import { combine, type Matcher, type TermMatch } from "./match.ts";
import type { UncertainResult } from "./match-result.ts";
import type { Expression } from "./rule.ts";

interface Presence {
  /** A doubt, if the module may be there unseen. */
  readonly present: boolean | UncertainResult;
  readonly state: string;
}

const UNLISTED = "/sys/module lists a built-in module only if it has a parameter or a version";

/** kernel.loadedmodule: names with no value, so only tests of existence can pass. */
export function loadedModuleMatcher({ modules }: Scan): Matcher {
  const loaded = new Set(modules);
  const doubt = modules ? undefined : "unseen";
  return moduleMatcher([...loaded], doubt, (name) =>
    loaded.has(name) ? { present: true, state: "is loaded" } : { present: doubt ?? false, state: "is not loaded" },
  );
}

/**
 * kernel.enabledmodule: the loaded modules and the built-in ones. NFD takes those from the host's modules.builtin,
 * which a pod does not have. There a name may have `-` where the kernel has `_`.
 */
export function enabledModuleMatcher({ modules, builtInModules }: Scan): Matcher {
  const [loaded, builtIn] = [new Set(modules), new Set(builtInModules)];
  const doubt = modules ? "unsupported" : "unseen";
  return moduleMatcher([...loaded, ...builtIn], doubt, (name) => {
    const inKernel = name.replaceAll("-", "_");
    if (loaded.has(name)) return { present: true, state: "is loaded" };
    if (loaded.has(inKernel)) return { present: false, state: `is loaded, and so is called ${quoted(inKernel)}` };
    if (builtIn.has(inKernel)) return { present: true, state: "is built in" };
    return { present: doubt, state: `is not loaded, and may or may not be built in: ${UNLISTED}` };
  });
}

/** `doubt` is set if there may be other modules than those `listed`. */
function moduleMatcher(
  listed: readonly string[],
  doubt: UncertainResult | undefined,
  presenceOf: (name: string) => Presence,
): Matcher {
  const element = (name: string): Map<string, string> => new Map([["Name", name]]);

  function matchModule(name: string, { ifPresent = false, ifAbsent }: Expression): TermMatch {
    const { present, state } = presenceOf(name);
    const verdict = (present === true ? ifPresent : ifAbsent) ? "yes" : "no";
    return {
      verdict: typeof present === "boolean" || ifPresent === ifAbsent ? verdict : present,
      detail: `module ${quoted(name)} ${state}`,
      elements: [element(name)],
    };
  }

  function byName(expression: Expression): TermMatch {
    const found = listed.filter(expression.test).sort();
    if (found.length > 0)
      return { verdict: "yes", detail: `modules ${found.join(", ")}`, elements: found.map(element), partial: doubt };
    const caveat = doubt === "unsupported" ? `, though ${UNLISTED}` : "";
    return { verdict: doubt ?? "no", detail: `no module is ${describeExpression(expression)}${caveat}` };
  }

  return {
    byExpressions: (expressions) =>
      combine([...expressions].map(([name, expression]) => matchModule(name, expression))),
    byName,
  };
}
