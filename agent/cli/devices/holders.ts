// What `devices` shows of the plugin's offers of one device.
import type { ReportedDevice } from "../../core/inventory/allocations.ts";
import { sortedUnique } from "../../core/text/compare.ts";

const MAX_HOLDERS_SHOWN = 3;

/** For JSON and YAML. A device that is not offered has neither field. */
export function allocationFields(offers: readonly ReportedDevice[]): object {
  if (offers.length === 0) return {};
  return {
    offers: offers.map(({ name, shares, held, free, problem }) => ({ name, shares, held, free, problem })),
    holders: offers.flatMap(({ name, holders }) =>
      holders.map(({ namespace, pod, container }) => ({ namespace, pod, container, offer: name })),
    ),
  };
}

/** Empty for a device that is not offered. */
export function heldByText(offers: readonly ReportedDevice[]): string {
  if (offers.length === 0) return "";
  const pods = holdingPods(offers);
  const more = pods.length > MAX_HOLDERS_SHOWN ? ` and ${pods.length - MAX_HOLDERS_SHOWN} more` : "";
  if (pods.length > 0) return pods.slice(0, MAX_HOLDERS_SHOWN).join() + more;
  // The annotation's size cap leaves out holders first.
  if (offers.some(({ held }) => held > 0)) return "(held)";
  return offers.some(({ free }) => free > 0) ? "(free)" : "(unusable)";
}

export function holdingPods(offers: readonly ReportedDevice[]): string[] {
  return sortedUnique(offers.flatMap(({ holders }) => holders.map(({ namespace, pod }) => `${namespace}/${pod}`)));
}
