import { devicesHeldBy } from "../../core/inventory/allocations.ts";
import { type Pod, PREFERRED } from "../../core/kube/types.ts";
import { meetsAll, type Requirement } from "../../core/labels/selector.ts";
import type { Cluster } from "../../core/scheduling/cluster/cluster.ts";
import { isHardwareIn } from "../../core/scheduling/cluster/indexes.ts";
import { describeNodes, type NodeFacts, namesOf } from "../../core/scheduling/cluster/node-facts.ts";
import { fits, hardwareIn, missingHardware } from "../../core/scheduling/cluster/placement.ts";
import { isFinished } from "../../core/scheduling/cluster/pod.ts";
import { type PodFacts, pluginResourcesOf, podFactsOf } from "../../core/scheduling/cluster/pod-facts.ts";
import { isExtended } from "../../core/scheduling/cluster/resources.ts";
import { decideEviction, type EvictionDecision, unreadFor } from "../../core/scheduling/eviction.ts";
import { freeOn } from "../../core/scheduling/filters/node.ts";
import { hasSerialPath, ONE_DEVICE, serialPathsOf } from "../../core/scheduling/filters/volumes.ts";
import { healsInPlace, type Loss } from "../../core/scheduling/loss/loss.ts";
import { describeNeeds } from "../../core/scheduling/need.ts";
import { type Finding, lastSeen, noAgentOn, nodesWhere, sentence, wasOn } from "./finding.ts";
import { misspelling } from "./missing-labels.ts";
import { remedyFor } from "./plugin-reasons.ts";
import { describeUnmet, explainNoNode } from "./waiting.ts";

export function diagnoseBound(pod: Pod, cluster: Cluster): Finding[] {
  const facts = podFactsOf(pod);
  const { nodeName, needs } = facts;
  const node = cluster.nodes.get(nodeName ?? "");
  if (isFinished(pod)) {
    const [missing] = node ? missingHardware(needs.placement, node, isHardwareIn(cluster)) : [];
    const said = pod.status?.message ? ` Its status says: ${pod.status.message}` : "";
    const lacks = missing ? ` ${nodeName} does not have ${describeNeeds(missing)} now.` : "";
    return [{ cause: "finished", message: `It has finished, and waits for nothing.${lacks}${said}` }];
  }
  if (!node) return [{ cause: "node-gone", message: `Its node, ${nodeName}, no longer exists.` }];
  const decision = decideEviction(cluster, facts);
  if (decision) return explainDecision(cluster, facts, node, decision);

  const down: Finding[] = node.ready ? [] : [{ cause: "not-ready", message: `Its node, ${nodeName}, is not ready.` }];
  const lost = [...missingPaths(cluster, facts, node), ...otherPluginsLosses(cluster, facts, node)];
  if (lost.length > 0) return [...lost, ...down];
  if (!fits(needs.placement, node)) {
    const message = `${nodeName} no longer meets its requirement ${describeUnmet(node, needs.placement)}, which is not for a device that an agent labels now.`;
    return [{ cause: "excluded", message }, ...down];
  }
  const unread = facts.deviceClaims.length > 0 && unreadFor(cluster, facts);
  if (unread) return [...down, { ...unread, message: "Its claims and their devices cannot be read.", remedy: GRANT }];
  return [...down, ...describeHeld(cluster, pod, facts, node)];
}

const GRANT = "Grant list on pods, resourceclaims, resourceclaimtemplates, resourceslices and deviceclasses.";

function explainDecision(
  cluster: Cluster,
  pod: PodFacts,
  node: NodeFacts,
  { loss, targets, blockers }: EvictionDecision,
): Finding[] {
  if (loss.doubt?.cause === "no-agent") return [noAgentOn([node])];
  const finding = explainLoss(pod, node, loss);
  if (loss.doubt) return [finding];
  const history = node.departures
    .filter(({ entry }) => loss.matches(entry))
    .slice(0, 3)
    .map((departure) => wasOn(node, departure));
  if (targets.length === 0) {
    const absent = blockers[0]?.cause === "no-device" && !healsInPlace(loss) ? explainNoNode(cluster, pod) : [];
    return [finding, ...(absent.length > 0 ? absent : blockers), ...history];
  }
  const { exemption } = pod.origin;
  const follow = exemption ? `\`hwlabel follow\` leaves this pod alone, as it ${exemption}.` : undefined;
  const nodes = namesOf(targets);
  if (healsInPlace(loss)) {
    const remedy = `${finding.remedy} ${follow ?? "Where `hwlabel follow` runs, it replaces the pod."}`;
    return [{ ...finding, remedy, nodes }, ...history];
  }
  const message = `${finding.message} The pod now fits ${describeNodes(targets)}.`;
  const remedy = follow ?? "Delete the pod to move it, or let `hwlabel follow` do that.";
  return [{ ...finding, message, remedy, nodes }, ...history];
}

/** The node has the labels, but not the very device that a host path names. */
function missingPaths(cluster: Cluster, pod: PodFacts, node: NodeFacts): Finding[] {
  return serialPathsOf(pod)
    .filter((path) => hasSerialPath(node, path) === false)
    .flatMap((path): Finding[] => {
      const holders = nodesWhere(cluster, (other) => hasSerialPath(other, path));
      const where = holders.length > 0 ? `it is on ${describeNodes(holders)}` : "no node has it";
      const message = `${node.name} has no ${path}, which the pod mounts; ${where}.`;
      const history = lastSeen(cluster, {
        exact: true,
        matches: ({ serialPaths }) => Boolean(serialPaths?.includes(path)),
      });
      return [{ cause: "host-path", message, remedy: ONE_DEVICE, nodes: namesOf(holders) }, ...history];
    });
}

/** For another plugin's resource, the API does not show whether the device has left or the plugin has stopped. */
function otherPluginsLosses(cluster: Cluster, pod: PodFacts, node: NodeFacts): Finding[] {
  return Object.entries(pod.needs.requests)
    .filter(([name]) => pluginResourcesOf(pod).includes(name) && !name.startsWith(`${cluster.prefix}/`))
    .filter(
      ([name, n]) =>
        (node.allocatable[name] ?? 0) < n || freeOn(cluster, node, name) < 0 || pod.unhealthy.includes(name),
    )
    .map(([name]): Finding => {
      const holders = nodesWhere(cluster, (other) => other !== node && other.allocatable[name]);
      const where = holders.length > 0 ? `It is offered on ${describeNodes(holders)}.` : "No other node offers it.";
      const message = `${node.name} no longer has all the ${name} that its pods hold: a device is away, or its plugin is down. ${where}`;
      const remedy =
        "Check the device, and its plugin's pod there. `hwlabel follow` does not act on other plugins' resources.";
      return { cause: "no-device", message, remedy, nodes: namesOf(holders) };
    });
}

function describeHeld(cluster: Cluster, pod: Pod, { needs, deviceClaims }: PodFacts, node: NodeFacts): Finding[] {
  const isHardware = isHardwareIn(cluster);
  const preferences = (pod.spec.affinity?.nodeAffinity?.[PREFERRED] ?? [])
    .map(({ preference }) => hardwareIn(preference ?? {}, isHardware))
    .filter((each) => each.length > 0);
  const unmet = preferences.filter((each) => !meetsAll(node.labels, each)).map((each) => onlyPrefers(each, cluster));
  const required = needs.placement.filter((term) => fits([term], node)).flatMap((term) => hardwareIn(term, isHardware));
  const labels = [...required, ...preferences.filter((each) => meetsAll(node.labels, each)).flat()];
  const held = new Set([
    ...labels.map((each) => describeNeeds([each])),
    ...Object.keys(needs.requests).filter(isExtended),
    ...deviceClaims.filter(({ claim }) => claim).map(({ claim }) => `the devices of the claim ${claim}`),
  ]);
  if (held.size > 0) unmet.unshift({ cause: "has-device", message: `${node.name} has ${[...held].join(" and ")}.` });
  if (unmet.length > 0) return unmet;
  return [{ cause: "not-pinned", message: `It needs no hardware label to run on ${node.name}.` }];
}

function onlyPrefers(needs: readonly Requirement[], cluster: Cluster): Finding {
  const holders = nodesWhere(cluster, (node) => meetsAll(node.labels, needs));
  const where = holders.length > 0 ? `it is on ${describeNodes(holders)}` : "no node has it";
  const typos = needs.map(({ key }) => misspelling(key, cluster)?.finding.message).filter(Boolean);
  const message = [`It only prefers ${describeNeeds(needs)}, and runs without; ${where}.`, ...typos].join(" ");
  return { cause: "not-preferred", message, nodes: namesOf(holders) };
}

/** A loss in the words that `why` and `status` both print. Whether another node could run the pod is not said here. */
export function explainLoss(pod: PodFacts, node: NodeFacts, { state, summary, doubt }: Loss): Finding {
  const held = node.allocations ? devicesHeldBy(node.allocations, pod) : [];
  switch (state) {
    case "left":
      return { cause: "device-left", message: `Its device has left: ${summary}.` };
    case "replaced": {
      const remedy = "Delete the pod, so that its replacement gets the new device.";
      return { cause: "device-replaced", message: `Its device was replaced: ${summary}.`, remedy };
    }
    case "unusable": {
      const problem = held
        .map(({ device }) => device.problem)
        .find((each) => each && doubt?.text.endsWith(each.message));
      return {
        cause: "device-unusable",
        message: sentence(`Its device is unusable: ${summary}`),
        remedy: remedyFor(problem),
      };
    }
    case "doubt":
      return { cause: "not-left", message: `${summary}.`, remedy: doubt?.remedy };
  }
}
