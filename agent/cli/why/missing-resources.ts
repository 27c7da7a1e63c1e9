// Why no node offers a resource or publishes a device that a pod asks for.

import type { RequestFacts } from "../../core/scheduling/cluster/claim-facts.ts";
import type { Cluster } from "../../core/scheduling/cluster/cluster.ts";
import type { NodeFacts } from "../../core/scheduling/cluster/node-facts.ts";
import { describeNodes, namesOf } from "../../core/scheduling/cluster/node-facts.ts";
import type { PodFacts } from "../../core/scheduling/cluster/pod-facts.ts";
import { classesByResource, matchesOf, offersResource } from "../../core/scheduling/cluster/pools.ts";
import { isExtended } from "../../core/scheduling/cluster/resources.ts";
import { pendingClaimsOf, unallocatedRequestsOf } from "../../core/scheduling/filters/claims.ts";
import { type DeviceMatcher, matcherForClass, matcherForName } from "../../core/scheduling/loss/device-matcher.ts";
import { didYouMean } from "../../core/text/compare.ts";
import { type Finding, lastSeen, nodesWhere, pluggedInto } from "./finding.ts";
import { misspelling, unknownName } from "./missing-labels.ts";
import { explainNotOffered, type PluginRequest } from "./plugin-reasons.ts";

/** A resource or a claim's request, and the nodes that have it, free or not. */
export interface RequestedResource {
  readonly name: string;
  readonly nodes: readonly NodeFacts[];
  /** The devices that would serve, if hwlabel's plugin is the one to offer them. */
  readonly wanted?: DeviceMatcher;
  readonly explainAbsence: () => Finding[];
}

const PLUG_IN = "Plug the device in; `hwlabel devices` shows what the agents see.";
const CHECK_RULE = "Plug the device in. If `hwlabel devices` lists it without that name, correct its rule.";

export function requestedResources(cluster: Cluster, pod: PodFacts): RequestedResource[] {
  const resources = Object.keys(pod.needs.requests)
    .filter(isExtended)
    .map((name) => ({
      name,
      nodes: nodesWhere(cluster, (node) => offersResource(cluster, node, name)),
      wanted: isOwnResource(cluster, name) ? matcherForResource(cluster, name) : undefined,
      explainAbsence: () =>
        isOwnResource(cluster, name) ? explainOwnResource(cluster, name) : [explainOtherResource(cluster, name)],
    }));
  const requests = unallocatedRequestsOf(cluster, pod).map((request) => {
    const matches = matchesOf(cluster, request);
    const nodes = nodesWhere(cluster, ({ name }) => matches.has(name));
    const wanted = matcherForClass(cluster, request.deviceClass, request.selectors);
    return {
      name: request.deviceClass,
      nodes,
      wanted,
      explainAbsence: () => explainUnmatchedRequest(cluster, request),
    };
  });
  return [...resources, ...requests];
}

/** Whether a pod asks hwlabel's plugin for a device, by a resource or by a claim. */
export function usesPlugin(cluster: Cluster, pod: PodFacts): boolean {
  const made = pod.deviceClaims.map(({ claim }) => cluster.resourceclaims?.get(`${pod.namespace}/${claim}`));
  const requests = [...made, ...pendingClaimsOf(cluster, pod)].flatMap((claim) => claim?.requests ?? []);
  return (
    Object.keys(pod.needs.requests).some((name) => isOwnResource(cluster, name)) ||
    requests.some(({ deviceClass }) => isOwnClass(cluster, deviceClass))
  );
}

function isOwnResource({ prefix }: Cluster, name: string): boolean {
  return name.startsWith(`${prefix}/`);
}

/** One that the chart made, or a user's own that selects hwlabel's driver. */
function isOwnClass({ prefix, deviceclasses }: Cluster, name: string): boolean {
  const namesDriver = (selector: string): boolean => selector.replaceAll("'", '"').includes(`"${prefix}"`);
  return name.endsWith(`.${prefix}`) || Boolean(deviceclasses?.get(name)?.selectors.some(namesDriver));
}

function matcherForResource({ prefix }: Cluster, key: string): DeviceMatcher {
  return matcherForName(key.slice(prefix.length + 1));
}

/** The claims and templates that the pod names, and that do not exist. */
export function missingClaims(cluster: Cluster, pod: PodFacts): Finding[] {
  return pendingClaimsOf(cluster, pod)
    .filter(({ requests }) => !requests)
    .map(({ title }) => ({
      cause: "claim",
      message: `It needs ${title}, which does not exist.`,
      remedy: "Create it.",
    }));
}

function explainOwnResource(cluster: Cluster, key: string): Finding[] {
  const matcher = matcherForResource(cluster, key);
  const plugged = [...new Set([...nodesWhere(cluster, ({ labels }) => labels[key]), ...pluggedInto(cluster, matcher)])];
  const name = key.slice(cluster.prefix.length + 1);
  const listed = nodesWhere(cluster, (node) => key in node.allocatable || node.allocations?.offers.includes(name));
  const api = classesByResource(cluster).has(key) ? "dra" : "device-plugin";
  const asked = { title: key, prefix: cluster.prefix, api, byName: matcher, wanted: matcher } as const;
  const notOffered = explainPlugged(plugged, asked, listed.length > 0);
  if (notOffered.length > 0) return notOffered;
  const history = lastSeen(cluster, matcher);
  if (listed.length > 0) {
    const message =
      history.length + plugged.length > 0
        ? `${key} is away: no node has it now.`
        : `No node has a device named ${name}, and none is on record, though the plugin on ${describeNodes(listed)} would offer one.`;
    const remedy = history.length + plugged.length > 0 ? PLUG_IN : CHECK_RULE;
    return [{ cause: "no-device", message, remedy, nodes: namesOf(listed) }, ...history];
  }
  const typo = history.length === 0 ? misspelling(key, cluster) : undefined;
  if (typo?.sure) return [typo.finding];
  const remedy =
    unknownName(key, cluster)?.remedy ??
    "Plug the device in, and check that `offer` has the name and that plugin.enabled is set.";
  return [{ cause: "no-device", message: `No node offers ${key}, and none has such a device.`, remedy }, ...history];
}

function explainOtherResource(cluster: Cluster, name: string): Finding {
  const listed = nodesWhere(cluster, ({ allocatable }) => name in allocatable);
  if (listed.length > 0) {
    const message = `No node has any ${name} now: it is at 0 on ${describeNodes(listed)}, so the device is away or its plugin is down.`;
    const remedy = "Check the device, and its plugin's pod there.";
    return { cause: "no-device", message, remedy, nodes: namesOf(listed) };
  }
  const offered = new Set(
    [...cluster.nodes.values()].flatMap(({ allocatable }) => Object.keys(allocatable).filter(isExtended)),
  );
  const message = `No node offers the resource ${name}${didYouMean(name, [...offered]) || "."}`;
  const remedy = "Check the name, and that its device plugin runs where the device is.";
  return { cause: "not-offered", message, remedy };
}

function explainUnmatchedRequest(cluster: Cluster, request: RequestFacts): Finding[] {
  const { deviceClass, selectors } = request;
  if (!cluster.deviceclasses?.has(deviceClass)) {
    const message = `There is no DeviceClass ${deviceClass}${didYouMean(deviceClass, [...(cluster.deviceclasses?.keys() ?? [])]) || "."}`;
    const remedy = deviceClass.endsWith(`.${cluster.prefix}`)
      ? "The chart makes one for each name in `offer`, with plugin.api=dra."
      : "Check the name, and that its driver is installed.";
    return [{ cause: "not-offered", message, remedy }];
  }
  const matcher: DeviceMatcher = matcherForClass(cluster, deviceClass, selectors);
  const byName = matcherForClass(cluster, deviceClass);
  const asked = { title: deviceClass, prefix: cluster.prefix, api: "dra", byName, wanted: matcher } as const;
  const notOffered = explainPlugged(pluggedInto(cluster, matcher), asked, true);
  if (notOffered.length > 0) return notOffered;
  const ofClass = matchesOf(cluster, { ...request, selectors: [] });
  const others = nodesWhere(cluster, ({ name }) => ofClass.has(name));
  const finding: Finding =
    others.length === 0
      ? { cause: "no-device", message: `No node has a device of the class ${deviceClass}.`, remedy: PLUG_IN }
      : {
          cause: "no-device",
          message: `No device matches the claim: no ${deviceClass} on ${describeNodes(others)} meets ${selectors.join(" and ")}.`,
          remedy:
            "Plug that device in, or correct the selector; `kubectl get resourceslices -o yaml` shows the attributes.",
          nodes: namesOf(others),
        };
  return [finding, ...lastSeen(cluster, matcher)];
}

/** Why nodes that have the device do not offer it: by the plugin's word where it gives one, and else by a guess. */
function explainPlugged(plugged: readonly NodeFacts[], request: PluginRequest, isInOffer: boolean): Finding[] {
  const reasons = plugged.flatMap((node) => explainNotOffered(node, request));
  const silent = plugged.filter(({ allocations }) => !allocations);
  if (silent.length === 0) return reasons;
  const remedy = isInOffer
    ? "Check that hwlabel-plugin runs there, and read its log. A device is offered only under the first name in `offer` that it has."
    : `Add the name to \`offer\`, with plugin.enabled=true and plugin.api=${request.api}.`;
  const message = `${request.title} is plugged into ${describeNodes(silent)}, but is not offered there.`;
  return [...reasons, { cause: "not-offered", message, remedy, nodes: namesOf(silent) }];
}
