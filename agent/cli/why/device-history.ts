// Where a device is now, and where it was, according to the agents' device annotations.
import type { Departure } from "../../core/inventory/annotation.ts";
import type { Cluster } from "../../core/scheduling/cluster/cluster.ts";
import type { NodeFacts } from "../../core/scheduling/cluster/node-facts.ts";
import type { DeviceMatcher } from "../../core/scheduling/loss/device-matcher.ts";
import { compareText } from "../../core/text/compare.ts";
import { clockTime, type Finding, nodesWhere } from "./finding.ts";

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
