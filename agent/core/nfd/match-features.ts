import { distance } from "fastest-levenshtein";
import { idOf, type Scan } from "../devices/device.ts";
import { quoted } from "../text/printable.ts";
import { describeExpression, passes, tryPasses } from "./expression.ts";
import type { Attributes, Instance } from "./instances.ts";
import { anyFound, combine, describeFailure, type Matcher, type TermMatch, type UncertainResult } from "./result.ts";
import type { Expression } from "./rule.ts";

type Condition = readonly [name: string, expression: Expression];

/** usb.device and pci.device: one instance must meet all expressions. */
export function deviceMatcher(instances: readonly Instance[], complete: boolean): Matcher {
  function result(found: readonly Instance[], otherwise: () => string): TermMatch {
    const names = [...new Set(found.map(describeDevice))].join(", ");
    const detail = instances.length === 0 ? "there is no device on that bus" : names || otherwise();
    const elements = found.map(({ attributes }) => attributes);
    return anyFound(elements, detail, complete);
  }
  return {
    byExpressions: (expressions) =>
      result(
        instances.filter(({ attributes }) => meetsAll([...expressions], attributes)),
        () => describeNearest(instances, [...expressions]),
      ),
    byName: (name) =>
      result(
        instances.filter(({ attributes }) => [...attributes.keys()].some(name.test)),
        () => `no device has an attribute whose name is ${describeExpression(name)}`,
      ),
  };
}

/** NFD tries expressions in random order up to the first mismatch, so an error is certain only without one. */
function meetsAll(conditions: readonly Condition[], attributes: Attributes): boolean {
  return (
    failuresOf(conditions, attributes).length === 0 &&
    conditions.every(([name, expression]) => passes(expression, attributes.get(name)))
  );
}

function failuresOf(conditions: readonly Condition[], attributes: Attributes): Condition[] {
  return conditions.filter(([name, expression]) => tryPasses(expression, attributes.get(name)) === false);
}

function describeNearest(instances: readonly Instance[], conditions: readonly Condition[]): string {
  const misses = instances.map((instance) => {
    const failures = failuresOf(conditions, instance.attributes);
    const cost = failures.reduce((sum, failure) => sum + costOf(failure, instance.attributes), 0);
    return { instance, failures, cost };
  });
  const { instance, failures } = misses.reduce((best, miss) => (miss.cost < best.cost ? miss : best));
  const reasons = failures.map(([name, expression]) =>
    describeFailure(name, instance.attributes.get(name), expression),
  );
  return `nearest is ${describeDevice(instance)}: ${reasons.join(", and ")}`;
}

/** The right IDs with a wrong class, or a mistyped ID, are nearer than another product. */
function costOf([name, { op, values }]: Condition, attributes: Attributes): number {
  const FAR = 4;
  if (name !== "vendor" && name !== "device") return 1;
  const id = attributes.get(name) ?? "";
  return op === "In" ? values.reduce((least, value) => Math.min(least, distance(id, value.toLowerCase())), FAR) : FAR;
}

function describeDevice({ device }: Instance): string {
  return `${device.bus} ${idOf(device)} at ${device.port}`;
}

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
  const loaded = new Set(modules);
  const builtIn = new Set(builtInModules);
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
