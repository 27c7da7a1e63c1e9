import { distance } from "fastest-levenshtein";
import { idOf } from "../devices/device.ts";
import { describeExpression, passes, tryPasses } from "./expression.ts";
import type { Attributes, Instance } from "./instances.ts";
import { anyFound, describeFailure, type Matcher, type TermMatch } from "./match.ts";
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
