import { PREFERRED, REQUIRED } from "../../../core/kube/types.ts";
import { quoted } from "../../../core/text/printable.ts";
import { optionOf } from "../targets/options.ts";
import type { Target, TargetContainer } from "../targets/target.ts";
import { hasEntries, itemsOf, stringOrEmpty, valueAt } from "../yaml/data.ts";

// Not /dev/shm and the like, which are no hardware.
const DEVICE_PATH = /^\/dev($|\/(?!(shm|null|zero|u?random|log|mqueue|hugepages)\b))/;
// hwlabel gives no label for the CPU, the kernel and so on, so a selector for those is still needed.
const NFD_DEVICE_LABEL = /(^|\.)feature\.node\.kubernetes\.io\/(?!(cpu|kernel|memory|network|storage|system)-)/;
// hwlabel cannot hand over an NVIDIA GPU, whose device files are not in sysfs.
const NOT_REPLACED = ["nvidia.com"];

/** What a workload may have used to reach the device before it had a request. Only its owner knows, so none is removed. */
export function leftoversOf(target: Target, container: TargetContainer, resource: string): string[] {
  const { manifest } = target.resource;
  const isPrivileged = valueAt(optionOf(manifest, container, "securityContext"), ["privileged"]);
  const resources = optionOf(manifest, container, "resources");
  const requested = ["limits", "requests"].flatMap((group) => keysOf(valueAt(resources, [group])));
  return [
    ...(/^(true|yes|on)$/i.test(String(isPrivileged))
      ? ["privileged: true, which the device no longer needs, and which lets the container open every other one"]
      : []),
    ...distinct(target.hostPaths.filter((path) => DEVICE_PATH.test(path))).map(
      (path) => `the hostPath ${quoted(path)} and its mount; "hwlabel scan" shows the path that the app opens instead`,
    ),
    ...distinct(requested.filter((name) => isOfAnotherPlugin(name, resource))).map(
      (name) => `the resource ${quoted(name)} of another plugin`,
    ),
    ...distinct(selectedLabels(target).filter((key) => NFD_DEVICE_LABEL.test(key))).map(
      (key) => `the selector for Node Feature Discovery's ${quoted(key)}; the request alone places the pod`,
    ),
  ];
}

function isOfAnotherPlugin(name: string, requested: string): boolean {
  const [domain = "", rest] = name.split("/");
  return rest !== undefined && !requested.startsWith(`${domain}/`) && !NOT_REPLACED.includes(domain);
}

/** The label keys in the pod's nodeSelector and node affinity. */
function selectedLabels({ resource: { manifest }, pod }: Target): string[] {
  const affinity = valueAt(optionOf(manifest, pod, "affinity"), ["nodeAffinity"]);
  const terms = [
    ...itemsOf(valueAt(affinity, [REQUIRED, "nodeSelectorTerms"])),
    ...itemsOf(valueAt(affinity, [PREFERRED])).map((each) => valueAt(each, ["preference"])),
  ];
  const expressions = terms.flatMap((term) => itemsOf(valueAt(term, ["matchExpressions"])));
  return [
    ...keysOf(optionOf(manifest, pod, "nodeSelector")),
    ...expressions.map((expression) => stringOrEmpty(valueAt(expression, ["key"]))),
  ];
}

function keysOf(mapping: unknown): string[] {
  return hasEntries(mapping) ? Object.keys(mapping) : [];
}

function distinct(texts: readonly string[]): string[] {
  return [...new Set(texts)];
}
