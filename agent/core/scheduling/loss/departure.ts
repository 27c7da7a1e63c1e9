// A label, a resource or a slice also goes when a config changes or a program stops. Where the plugin does not report
// on a pod's device, this guesses from the agent's annotation whether the device has really left.
import type { Departure } from "../../inventory/annotation.ts";
import type { InventoryEntry } from "../../inventory/entry.ts";
import { nodesMeeting } from "../cluster/assigned-pods.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { perCluster, perQuery } from "../cluster/memo.ts";
import type { NodeFacts } from "../cluster/node-facts.ts";
import { millisecondsOf } from "../cluster/pod.ts";
import { type DeviceMatcher, matcherForId, modelOf, subjectOf } from "./device-matcher.ts";
import type { Doubt } from "./types.ts";

/** A device that a pod has lost. */
export interface LostDevice extends DeviceMatcher {
  /** The label that a node with such a device has. */
  readonly key: string;
  /** How many such devices the node can have with the pod's own gone. */
  readonly others: number;
}

// A pod can be placed on a node while the agent's graces still keep the label of a device that has gone.
const MAX_GRACE_MS = 15 * 60_000;

const RENAMED = "If a rule's name or the prefix has changed, change the workload to match.";
const NO_AGENT = "Check that the hwlabel DaemonSet has a pod there, and read its log.";

/** Undefined if the device has left `home` for certain. `since` is when the pod came there. */
export function doubtAbout(cluster: Cluster, home: NodeFacts, since: number, lost: LostDevice): Doubt | undefined {
  const { key, matches, exact, others } = lost;
  const present = home.devices?.reduce((sum, { entry, count }) => sum + (matches(entry) ? count : 0), 0) ?? 0;
  if (exact && present > others) return notLeft("the device is still plugged in there", RENAMED);
  const relabelled = home.owned?.find((other) => other !== key && other.endsWith(key.slice(key.indexOf("/"))));
  if (relabelled && !(exact && home.devices)) return notLeft(`it has the label ${relabelled} now`, RENAMED);

  const departures = departuresFrom(home, since, lost);
  if (departures.length > 0) {
    const explaining = departures.filter(({ renamed }) => !renamed || matcherForId(key));
    if (explaining.length === 0) return notLeft("the config there has taken that name from a device", RENAMED);
    if (explaining.some(({ entry }) => !mayHaveStayed(cluster, home, entry, lost))) return undefined;
    return notLeft("a device just like the one that left is still plugged in there", RENAMED);
  }
  if (home.registeredAt > since) {
    return notLeft("the Node has registered again since the pod came, and its agent has seen no such device leave");
  }
  if (!home.owned && !isLabelledByHand(cluster, key)) {
    return { cause: "no-agent", text: "no agent has reported from there", remedy: NO_AGENT };
  }
  if (others === 0 && (Object.hasOwn(home.labels, key) || home.owned?.includes(key))) {
    return notLeft("its agent has not taken the device's label away");
  }
  return home.devices ? doubtFromList(cluster, home, lost) : doubtFromLabels(cluster, home, key);
}

export function departuresFrom({ departures }: NodeFacts, since: number, { matches }: DeviceMatcher): Departure[] {
  return departures.filter(({ entry, leftAt }) => matches(entry) && millisecondsOf(leftAt) >= since - MAX_GRACE_MS);
}

/**
 * What left may have been a spare, while the pod's own device stayed and has lost its label since. That is ruled out
 * if the device that left has turned up elsewhere, or if no more devices of its kind remain than the node accounts for.
 */
function mayHaveStayed(cluster: Cluster, home: NodeFacts, gone: InventoryEntry, lost: LostDevice): boolean {
  if (!gone.vendorId || (gone.serial && serialsIn(cluster).has(modelOf(gone) + gone.serial))) return false;
  const names = matcherForId(lost.key) ? [] : (gone.names ?? []);
  const isAlike = (entry: InventoryEntry): boolean =>
    entry.bus === gone.bus &&
    (modelOf(entry) === modelOf(gone) || names.some((name) => modelsNamed(cluster, name).has(modelOf(entry))));
  return (home.devices ?? []).reduce((sum, { entry, count }) => sum + (isAlike(entry) ? count : 0), 0) > lost.others;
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

/** With no record of the departure, as from an older agent, nothing in the list may be the device under another name. */
function doubtFromList(cluster: Cluster, home: NodeFacts, { key, matches }: LostDevice): Doubt | undefined {
  const buses = matcherForId(key) ? undefined : busesOf(cluster, key);
  const mayBeIt = (entry: InventoryEntry): boolean =>
    matches(entry) || (buses?.has(entry.bus) ?? false) || buses?.size === 0;
  if (!home.omitsDevices && !home.devices?.some(({ entry }) => mayBeIt(entry))) return undefined;
  return notLeft("its agent has seen no such device leave", RENAMED);
}

const busesOf = perQuery((cluster, key: string) => {
  const entries = carriersOf(cluster, key).flatMap(({ devices = [] }) => devices.map(({ entry }) => entry));
  return new Set(entries.filter(({ names }) => names?.includes(subjectOf(key))).map(({ bus }) => bus));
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
