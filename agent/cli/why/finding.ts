import type { Departure } from "../../core/inventory/annotation.ts";
import type { Cluster } from "../../core/scheduling/cluster/cluster.ts";
import { describeNodes, type NodeFacts, namesOf } from "../../core/scheduling/cluster/node-facts.ts";
import type { Blocker } from "../../core/scheduling/eviction.ts";
import type { DeviceMatcher } from "../../core/scheduling/loss/device-matcher.ts";
import { compareText } from "../../core/text/compare.ts";

export type Cause =
  | Blocker["cause"]
  | "misspelt"
  | "unlabelled"
  | "not-offered"
  | "excluded"
  | "device-left"
  | "device-replaced"
  | "device-unusable"
  | "unguarded"
  | "no-device-in-container"
  | "device-in-doubt"
  | "user-namespace"
  | "privileged"
  | "not-admitted"
  | "kubelet"
  | "event"
  | "was-there"
  | "not-preferred"
  | "node-gone"
  | "has-device"
  | "not-pinned"
  | "finished"
  | "scheduler";

export interface Finding extends Omit<Blocker, "cause"> {
  readonly cause: Cause;
}

// A message may quote an annotation or an Event, which can be of any length.
const MAX_TEXT_LENGTH = 1000;

/** A finding or a problem whose texts fit on a screen. */
export function shortened<Item extends Pick<Finding, "message" | "remedy">>(item: Item): Item {
  const cut = (text: string): string => (text.length > MAX_TEXT_LENGTH ? `${text.slice(0, MAX_TEXT_LENGTH)}...` : text);
  return { ...item, message: cut(item.message), remedy: item.remedy && cut(item.remedy) };
}

export function nodesWhere({ nodes }: Cluster, test: (node: NodeFacts) => unknown): NodeFacts[] {
  return [...nodes.values()].filter(test);
}

export function noAgentOn(nodes: readonly NodeFacts[]): Finding {
  return {
    cause: "no-agent",
    message: `No agent has reported from ${describeNodes(nodes)}, so the devices there are unknown.`,
    remedy: "Check that the hwlabel DaemonSet has a pod there, and read its log.",
    nodes: namesOf(nodes),
  };
}

/** An RFC 3339 time, to the minute. */
export function clockTime(time: string): string {
  return `${time.slice(0, 10)} ${time.slice(11, 16)} UTC`;
}

/** Adds a full stop, unless the text already ends a sentence, as the plugin's reasons may. */
export function sentence(text: string): string {
  return /[.?]$/.test(text) ? text : `${text}.`;
}

// Where a device is now, and where it was, according to the agents' device annotations.

const MAX_DEPARTURES = 3;

export function pluggedInto(cluster: Cluster, { matches, exact }: DeviceMatcher): NodeFacts[] {
  return exact ? nodesWhere(cluster, ({ devices }) => devices?.some(({ entry }) => matches(entry))) : [];
}

/** The latest departures from any node. */
export function lastSeen({ nodes }: Cluster, { matches, exact }: DeviceMatcher): Finding[] {
  return [...nodes.values()]
    .flatMap((node) => node.departures.filter(({ entry }) => exact && matches(entry)).map((each) => ({ node, each })))
    .sort((a, b) => compareText(b.each.leftAt, a.each.leftAt))
    .slice(0, MAX_DEPARTURES)
    .map(({ node, each }) => wasOn(node, each));
}

export function wasOn({ name }: NodeFacts, { entry, leftAt, unobserved }: Departure): Finding {
  const { product, vendorId, productId, serial, port, bus } = entry;
  const device =
    (product ?? (vendorId ? `${vendorId}:${productId}` : `A ${bus} device`)) + (serial ? ` (${serial})` : "");
  const time = `${unobserved ? "some time before " : ""}${clockTime(leftAt)}`;
  const message = `${device} was on ${name}${port ? `, port ${port},` : ""} until ${time}.`;
  return { cause: "was-there", message, nodes: [name] };
}
