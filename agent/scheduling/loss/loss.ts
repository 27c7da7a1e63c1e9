import type { InventoryEntry } from "../../inventory/entry.ts";
import type { AllocatedDevice } from "../../kube/types/resource.ts";
import { attributeText, TEXT_ATTRIBUTES, withoutShare } from "../../labels/claims.ts";
import { meets, meetsAll, type Requirement } from "../../labels/selector.ts";
import { isHardwareIn } from "../cluster/assigned-pods.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { perQuery } from "../cluster/memo.ts";
import type { NodeFacts } from "../cluster/node-facts.ts";
import type { PodFacts } from "../cluster/pod-facts.ts";
import { isWithdrawn, type PooledDevice, publishedIn, selects } from "../cluster/pools.ts";
import { freeOn } from "../filters/node-resources.ts";
import { describeNeeds } from "../need.ts";
import { hardwareIn, missingHardware } from "../placement.ts";
import { type Doubt, doubtAbout } from "./departure.ts";
import { type DeviceMatcher, matcherForLabel, matcherForName } from "./device-matcher.ts";

/** Hardware that a pod was placed for, and that its node no longer shows. */
export interface Loss extends DeviceMatcher {
  /** Completes "the node no longer has ...". */
  readonly what: string;
  /** Absent if the device has left for certain. */
  readonly doubt?: Doubt;
}

/** By label, by resource or by claim: one that is certain, if there is one. */
export function lossOf(cluster: Cluster, pod: PodFacts): Loss | undefined {
  const home = cluster.nodes.get(pod.nodeName ?? "");
  if (!home) return undefined;
  const losses = [lostLabels, lostResources, lostClaims].flatMap((lost) => lost(cluster, pod, home));
  return losses.find(({ doubt }) => !doubt) ?? losses[0];
}

/** Every alternative must have lost a device, or the pod fits its node again once the agent has caught up. */
function lostLabels(cluster: Cluster, pod: PodFacts, home: NodeFacts): Loss[] {
  const alternatives = missingHardware(pod.needs.placement, home, isHardwareIn(cluster))
    // A pod that wants a device to be absent has lost nothing when one comes.
    .map((missing) => missing.filter((requirement) => !meets({}, requirement)))
    .filter((missing) => missing.length > 0);
  const losses = alternatives.map((missing): Loss => {
    const each = missing.map((requirement) => {
      const lost = { ...matcherForLabel(cluster, requirement.key), key: requirement.key, others: tooFew(requirement) };
      return { ...lost, what: describeNeeds(missing), doubt: doubtAbout(cluster, home, pod.since, lost) };
    });
    return each.find(({ doubt }) => !doubt) ?? (each[0] as Loss);
  });
  return [losses.find(({ doubt }) => doubt) ?? losses[0] ?? []].flat();
}

/** The highest count that falls short of a requirement. */
function tooFew({ key, operator, values }: Requirement): number {
  if (!key.endsWith(".count") || !values?.length || operator === "Lt") return 0;
  return Math.max(0, Math.min(...values.map(Number)) - (operator === "Gt" ? 0 : 1)) || 0;
}

function lostResources(cluster: Cluster, pod: PodFacts, home: NodeFacts): Loss[] {
  const keys = Object.keys(pod.needs.requests).filter((key) => key.startsWith(`${cluster.prefix}/`));
  return keys.flatMap((key): Loss[] => {
    const offered = home.allocatable[key] ?? 0;
    const isOwn = offered < (pod.needs.requests[key] ?? 0) || pod.unhealthy.includes(key);
    if (!isOwn && freeOn(cluster, home, key) >= 0) return [];
    const matcher = matcherForName(key.slice(cluster.prefix.length + 1));
    if (!isOwn) {
      const remedy = "Delete the pod that has lost its device.";
      const doubt: Doubt = { cause: "not-left", text: "which of their devices has gone is not known", remedy };
      return [{ ...matcher, what: `enough of ${key} for its pods`, doubt }];
    }
    const doubt = doubtAbout(cluster, home, pod.since, { ...matcher, key, others: offered });
    return [{ ...matcher, what: offered > 0 ? `all of the pod's ${key}` : key, doubt: aboutPlugin(doubt) }];
  });
}

function lostClaims(cluster: Cluster, pod: PodFacts, home: NodeFacts): Loss[] {
  if (pod.deviceClaims.length === 0 || !cluster.resourceslices || !cluster.deviceclasses) return [];
  const published = publishedIn(cluster).get(home.name) ?? [];
  const isGone = (device: AllocatedDevice): boolean => isWithdrawn(cluster, home.name, device);
  return pod.deviceClaims.flatMap(({ claim: name }) => {
    const claim = cluster.resourceclaims?.get(`${pod.namespace}/${name}`);
    return (claim?.allocation?.devices.filter(isGone) ?? []).map(({ request }): Loss => {
      const deviceClass = claim?.requests.find((demand) => demand.request === request)?.deviceClass ?? "";
      const matcher = matcherForClass(cluster, deviceClass);
      // Those that are still published are not the one that the claim has.
      const others = new Set(ofClass(cluster, deviceClass, published).map((device) => withoutShare(device.name))).size;
      const key = `${cluster.prefix}/${offeredNameOf(cluster, deviceClass)}`;
      const doubt = doubtAbout(cluster, home, pod.since, { ...matcher, key, others });
      return { ...matcher, what: `the ${deviceClass} of the claim ${name}`, doubt: aboutPlugin(doubt) };
    });
  });
}

function aboutPlugin(doubt: Doubt | undefined): Doubt | undefined {
  const remedy = "Check that hwlabel-plugin runs there, and that `offer` still has the name.";
  return doubt?.cause === "not-left" ? { ...doubt, remedy } : doubt;
}

/** The devices in a Node's annotation that a class, and a claim's own selectors, would select if they were published. */
export function matcherForClass(
  cluster: Cluster,
  deviceClass: string,
  selectors: readonly string[] = [],
): DeviceMatcher {
  const isSelected = (entry: InventoryEntry, name: string): boolean => {
    const texts = { ...entry, name, driver: entry.drivers?.join(",") };
    const attributes = Object.fromEntries(
      TEXT_ATTRIBUTES.map((key) => [key, { string: attributeText(texts[key] ?? "") }]),
    );
    return selects(cluster, { deviceClass, selectors }, { driver: cluster.prefix, attributes }) === true;
  };
  return { exact: true, matches: (entry) => entry.names?.some((name) => isSelected(entry, name)) ?? false };
}

const offeredNameOf = perQuery((cluster, deviceClass: string): string => {
  for (const devices of publishedIn(cluster).values()) {
    const name = ofClass(cluster, deviceClass, devices)[0]?.attributes?.name?.string;
    if (name) return name;
  }
  return deviceClass.replace(`.${cluster.prefix}`, "");
});

function ofClass(cluster: Cluster, deviceClass: string, devices: readonly PooledDevice[]): PooledDevice[] {
  return devices.filter((device) => selects(cluster, { deviceClass, selectors: [] }, device) === true);
}

/** The hardware labels of the first alternative that a node has them all for. */
export function labelsHeld(cluster: Cluster, { needs }: PodFacts, node: NodeFacts): string | undefined {
  const held = needs.placement
    .map((term) => hardwareIn(term, isHardwareIn(cluster)))
    .find((each) => each.length > 0 && meetsAll(node.labels, each));
  return held && describeNeeds(held);
}
