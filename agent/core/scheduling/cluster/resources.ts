import type { Container, ContainerStatus, Pod, Quantities } from "../../kube/types.ts";
import { parseQuantity } from "../../text/quantity.ts";

/** Whole numbers, rounded up as the scheduler does: thousandths of a core for `cpu`, and else units. */
export type Amounts = Readonly<Record<string, number>>;

export function amountsOf(quantities: Quantities = {}): Amounts {
  const amounts: Record<string, number> = {};
  for (const [name, text] of Object.entries(quantities))
    amounts[name] = Math.ceil(parseQuantity(text, name === "cpu" ? 3 : 0));
  return amounts;
}

export function formatAmount(name: string, amount: number): string {
  if (name === "cpu") return amount % 1000 === 0 ? String(amount / 1000) : `${amount}m`;
  return name === "pods" || isExtended(name) || amount < 2 ** 20 ? String(amount) : `${Math.floor(amount / 2 ** 20)}Mi`;
}

/** With DRA's extended resources, each DeviceClass can be requested as this prefix and its name. */
export const DEVICE_CLASS_RESOURCE = "deviceclass.resource.kubernetes.io/";

/** A resource that a device plugin, DRA or someone else provides. */
export function isExtended(name: string): boolean {
  return name.includes("/") && (!name.includes("kubernetes.io/") || name.startsWith(DEVICE_CLASS_RESOURCE));
}

/** A pod's effective requests as the scheduler computes them, with 1 for the resource `pods`. */
export function requestsOf({ spec, status }: Pod): Amounts {
  const of = ({ name, resources }: Container, statuses: readonly ContainerStatus[] = []): Amounts => {
    const actual = statuses.find((each) => each.name === name);
    const resizing = [actual?.resources?.requests, actual?.allocatedResources];
    return resizing.reduce<Amounts>(
      (largest, each) => (each ? merge(Math.max, largest, amountsOf(each)) : largest),
      amountsOf(resources?.requests),
    );
  };
  // An init container runs alone, except for the sidecars that started before it.
  let running: Amounts = {};
  let peak: Amounts = {};
  for (const container of spec.initContainers ?? []) {
    const together = merge(sum, running, of(container, status?.initContainerStatuses));
    if (isSidecar(container)) running = together;
    peak = merge(Math.max, peak, together);
  }
  for (const container of spec.containers ?? [])
    running = merge(sum, running, of(container, status?.containerStatuses));
  const whole = { ...merge(Math.max, running, peak), ...amountsOf(spec.resources?.requests), pods: 1 };
  return Object.fromEntries(Object.entries(merge(sum, whole, amountsOf(spec.overhead))).filter(([, n]) => n !== 0));
}

export function isSidecar({ restartPolicy }: Container): boolean {
  return restartPolicy === "Always";
}

function merge(combine: (a: number, b: number) => number, first: Amounts, second: Amounts): Amounts {
  const merged = { ...first };
  for (const [name, amount] of Object.entries(second)) merged[name] = combine(merged[name] ?? 0, amount);
  return merged;
}

function sum(a: number, b: number): number {
  return a + b;
}
