// A label, a resource or a slice also goes when a config changes or a program stops. Where the plugin does not report
// on a pod's device, this guesses from the agent's annotation whether the device has really left.

import type { ReportedDevice } from "../../inventory/allocations.ts";
import type { InventoryEntry } from "../../inventory/entry.ts";
import { withoutShare } from "../../labels/claims.ts";
import { meets, type Requirement } from "../../labels/selector.ts";
import type { ClaimedDevice } from "../cluster/claim-facts.ts";
import { type Cluster, perCluster, perQuery } from "../cluster/cluster.ts";
import { isHardwareIn, nodesMeeting } from "../cluster/indexes.ts";
import { countListed, type NodeFacts } from "../cluster/node-facts.ts";
import { missingHardware } from "../cluster/placement.ts";
import { type PodFacts, pluginResourcesOf } from "../cluster/pod-facts.ts";
import { classServing, isWithdrawn, matchesOf } from "../cluster/pools.ts";
import { freeOn } from "../filters/node.ts";
import { describeNeeds } from "../need.ts";
import {
  type DeviceMatcher,
  matcherForClass,
  matcherForId,
  matcherForLabel,
  matcherForName,
  modelOf,
} from "./device-matcher.ts";

/** Why a device may not have left. */
export interface Doubt {
  readonly cause: "no-agent" | "not-left" | "unusable";
  /** Completes "but ...". */
  readonly text: string;
  readonly remedy?: string;
}

/** A loss that is inferred from what the node no longer shows. */
export interface Guess extends DeviceMatcher {
  /** Completes "the node no longer has ...". */
  readonly what: string;
  readonly doubt: Doubt | undefined;
}

/** A device that a pod has lost. */
interface LostDevice extends DeviceMatcher {
  /** The label that a node with such a device has. */
  readonly key: string;
  /** How many such devices the node can have with the pod's own gone. */
  readonly others: number;
}

const RENAMED = "If a rule's name or the prefix has changed, change the workload to match.";
const RECORD_LOST = "If the device left before the Node registered again, delete the pod to move it.";
const NO_AGENT = "Check that the hwlabel DaemonSet has a pod there, and read its log.";

/** `covered` has the pod's devices that the plugin speaks for, about which nothing is guessed. */
export function guessLosses(
  cluster: Cluster,
  pod: PodFacts,
  home: NodeFacts,
  covered: readonly ReportedDevice[],
): Guess[] {
  return [
    ...lostLabels(cluster, pod, home),
    ...lostResources(cluster, pod, home, covered),
    ...lostClaims(cluster, pod, home, covered),
  ];
}

/** Every alternative must have lost a device, or the pod fits its node again once the agent has caught up. */
function lostLabels(cluster: Cluster, pod: PodFacts, home: NodeFacts): Guess[] {
  const alternatives = missingHardware(pod.needs.placement, home, isHardwareIn(cluster))
    // A pod that wants a device to be absent has lost nothing when one comes.
    .map((missing) => missing.filter((requirement) => !meets({}, requirement)))
    .filter((missing) => missing.length > 0);
  const losses = alternatives.map((missing): Guess => {
    const each = missing.map((requirement) => {
      const lost = { ...matcherForLabel(cluster, requirement.key), key: requirement.key, others: tooFew(requirement) };
      return { ...lost, what: describeNeeds(missing), doubt: doubtAbout(cluster, home, lost) };
    });
    return each.find(({ doubt }) => !doubt) ?? (each[0] as Guess);
  });
  const doubted = losses.find(({ doubt }) => doubt);
  return doubted ? [doubted] : losses.slice(0, 1);
}

/** The highest count that falls short of a requirement. */
function tooFew({ key, operator, values }: Requirement): number {
  if (!key.endsWith(".count") || !values?.length || operator === "Lt") return 0;
  return Math.max(0, Math.min(...values.map(Number)) - (operator === "Gt" ? 0 : 1)) || 0;
}

function lostResources(cluster: Cluster, pod: PodFacts, home: NodeFacts, covered: readonly ReportedDevice[]): Guess[] {
  const isCovered = (key: string): boolean => covered.some(({ name }) => key === `${cluster.prefix}/${name}`);
  const keys = pluginResourcesOf(pod).filter((key) => key.startsWith(`${cluster.prefix}/`) && !isCovered(key));
  return keys.flatMap((key): Guess[] => {
    // DRA serves it here, and the pod's status does not name its claim yet.
    if (!Object.hasOwn(home.allocatable, key) && classServing(cluster, home, key)) return [];
    const offered = home.allocatable[key] ?? 0;
    const isOwn = offered < (pod.needs.requests[key] ?? 0) || pod.unhealthy.includes(key);
    if (!isOwn && freeOn(cluster, home, key) >= 0) return [];
    const matcher = matcherForName(key.slice(cluster.prefix.length + 1));
    if (!isOwn) {
      const remedy = "Delete the pod that has lost its device.";
      const doubt: Doubt = { cause: "not-left", text: "which of their devices has gone is not known", remedy };
      return [{ ...matcher, what: `enough of ${key} for its pods`, doubt }];
    }
    const doubt = doubtAbout(cluster, home, { ...matcher, key, others: offered });
    return [{ ...matcher, what: offered > 0 ? `all of the pod's ${key}` : key, doubt: aboutPlugin(doubt) }];
  });
}

function lostClaims(cluster: Cluster, pod: PodFacts, home: NodeFacts, covered: readonly ReportedDevice[]): Guess[] {
  if (pod.deviceClaims.length === 0 || !cluster.resourceslices || !cluster.deviceclasses) return [];
  const isGone = (claimed: ClaimedDevice): boolean =>
    !covered.some(({ id }) => id === withoutShare(claimed.name)) && isWithdrawn(cluster, home.name, claimed);
  return pod.deviceClaims.flatMap(({ claim: name }) => {
    const claim = cluster.resourceclaims?.get(`${pod.namespace}/${name}`);
    return (claim?.allocation?.devices.filter(isGone) ?? []).map(({ request }): Guess => {
      const deviceClass = claim?.requests.find((each) => each.request === request)?.deviceClass ?? "";
      const matcher = matcherForClass(cluster, deviceClass);
      // Those that are still published are not the one that the claim has.
      const published = matchesOf(cluster, { deviceClass, selectors: [] }).get(home.name)?.devices ?? [];
      const others = new Set(published.map((device) => withoutShare(device.name))).size;
      const key = `${cluster.prefix}/${offeredNameOf(cluster, deviceClass)}`;
      const doubt = doubtAbout(cluster, home, { ...matcher, key, others });
      return { ...matcher, what: `the ${deviceClass} of the claim ${name}`, doubt: aboutPlugin(doubt) };
    });
  });
}

function aboutPlugin(doubt: Doubt | undefined): Doubt | undefined {
  const remedy = "Check that hwlabel-plugin runs there, and that `offer` still has the name.";
  return doubt?.cause === "not-left" ? { ...doubt, remedy } : doubt;
}

function offeredNameOf(cluster: Cluster, deviceClass: string): string {
  const [first] = matchesOf(cluster, { deviceClass, selectors: [] }).values();
  return first?.devices[0]?.attributes?.name?.string ?? deviceClass.replace(`.${cluster.prefix}`, "");
}

/**
 * Undefined if the device has left `home` for certain. When it left plays no part, since a node's clock can be wrong or
 * be stepped. The agent drops a departure when the device returns, and marks one that a rename has made misleading.
 */
function doubtAbout(cluster: Cluster, home: NodeFacts, lost: LostDevice): Doubt | undefined {
  const { key, matches, exact, others } = lost;
  if (exact && countListed(home, matches) > others) return notLeft("the device is still plugged in there", RENAMED);
  const relabelled = home.owned?.find((other) => other !== key && other.endsWith(key.slice(key.indexOf("/"))));
  if (relabelled && !(exact && home.devices)) return notLeft(`it has the label ${relabelled} now`, RENAMED);

  const departures = home.departures.filter(({ entry }) => matches(entry));
  if (departures.length > 0) {
    const explaining = departures.filter(({ renamed }) => !renamed || matcherForId(key));
    if (explaining.length === 0) return notLeft("the config there has taken that name from a device", RENAMED);
    if (explaining.some(({ entry }) => !mayHaveStayed(cluster, home, entry, lost))) return undefined;
    return notLeft("a device just like the one that left is still plugged in there", RENAMED);
  }
  if (!home.owned && !isLabelledByHand(cluster, key)) {
    return { cause: "no-agent", text: "no agent has reported from there", remedy: NO_AGENT };
  }
  if (others === 0 && (Object.hasOwn(home.labels, key) || home.owned?.includes(key))) {
    return notLeft("its agent has not taken the device's label away");
  }
  if (home.devices) return notLeft("its agent has seen no such device leave", `${RENAMED} ${RECORD_LOST}`);
  if (home.hasAgentProblem) return notLeft("its agent reports a problem", "Run: hwlabel status");
  return doubtFromLabels(cluster, home, key);
}

/**
 * What left may have been a spare, while the pod's own device stayed and has lost its label since. That is ruled out
 * if the device that left has turned up elsewhere, or if no more devices of its kind remain than the node accounts for.
 */
function mayHaveStayed(cluster: Cluster, home: NodeFacts, gone: InventoryEntry, lost: LostDevice): boolean {
  if (!gone.vendorId) return false;
  const names = matcherForId(lost.key) ? [] : (gone.names ?? []);
  const isAlike = (entry: InventoryEntry): boolean =>
    entry.bus === gone.bus &&
    (modelOf(entry) === modelOf(gone) || names.some((name) => modelsNamed(cluster, name).has(modelOf(entry))));
  if (countListed(home, isAlike) <= lost.others) return false;
  // Only a rename marks a departure, so one of long ago could pass for the reason that another kind of label has gone.
  return !(lost.exact && gone.serial && serialsIn(cluster).has(modelOf(gone) + gone.serial));
}

/** A rule may match several makes. The nodes that still have the rule show which. */
const modelsNamed = perQuery(({ nodes }, name: string) => {
  const entries = [...nodes.values()].flatMap(({ devices = [], departures }) => [...devices, ...departures]);
  return new Set(entries.filter(({ entry }) => entry.names?.includes(name)).map(({ entry }) => modelOf(entry)));
});

const serialsIn = perCluster(({ nodes }) => {
  const serials = new Set<string>();
  for (const { devices = [] } of nodes.values()) {
    for (const { entry } of devices) if (entry.serial) serials.add(modelOf(entry) + entry.serial);
  }
  return serials;
});

/** With no list of devices, a name that has gone may belong to any ID that the node shares with those that have it. */
function doubtFromLabels(cluster: Cluster, home: NodeFacts, key: string): Doubt | undefined {
  if (matcherForId(key)) return undefined;
  const shared = home.owned?.find((other) => idLabelsBeside(cluster, key).has(other));
  const remedy = "Turn deviceAnnotation on, so that the agents record what leaves.";
  return shared ? notLeft(`it still has ${shared}, which may be the device under another name`, remedy) : undefined;
}

const idLabelsBeside = perQuery((cluster, key: string) => {
  const keys = new Set(carriersOf(cluster, key).flatMap(({ owned = [] }) => owned));
  return new Set([...keys].filter(matcherForId));
});

/** Where no agent writes a label, the label is all there is to go by. */
const isLabelledByHand = perQuery((cluster, key: string) => {
  const carriers = carriersOf(cluster, key);
  return carriers.length > 0 && carriers.every(({ owned }) => !owned);
});

function carriersOf(cluster: Cluster, key: string): NodeFacts[] {
  return nodesMeeting(cluster)([{ key, operator: "Exists" }]);
}

function notLeft(text: string, remedy?: string): Doubt {
  return { cause: "not-left", text, remedy };
}
