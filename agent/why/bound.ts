import { type Pod, PREFERRED } from "../kube/types/core.ts";
import { meetsAll, type Requirement } from "../labels/selector.ts";
import { isHardwareIn } from "../scheduling/cluster/assigned-pods.ts";
import type { NodeFacts } from "../scheduling/cluster/node-facts.ts";
import { isFinished } from "../scheduling/cluster/pod.ts";
import { type PodFacts, podFactsOf } from "../scheduling/cluster/pod-facts.ts";
import { isExtended } from "../scheduling/cluster/resources.ts";
import { decideEviction, describeLoss, type EvictionDecision, unreadFor } from "../scheduling/eviction.ts";
import { hasSerialPath, ONE_DEVICE, serialPathsOf } from "../scheduling/filters/host-paths.ts";
import { describeNodes, namesOf } from "../scheduling/filters/node.ts";
import { freeOn } from "../scheduling/filters/node-resources.ts";
import { departuresFrom } from "../scheduling/loss/departure.ts";
import { describeNeeds } from "../scheduling/need.ts";
import { fits, hardwareIn, missingHardware } from "../scheduling/placement.ts";
import { misspelling } from "./absence.ts";
import { explainNoHolder, unmetOn } from "./elsewhere.ts";
import { type Finding, noAgentOn, nodesWhere, type Survey } from "./finding.ts";
import { lastSeen, wasOn } from "./whereabouts.ts";

export function diagnoseBound(pod: Pod, survey: Survey): Finding[] {
  const facts = podFactsOf(pod);
  const { nodeName, needs } = facts;
  const node = survey.nodes.get(nodeName ?? "");
  if (isFinished(pod)) {
    const [missing] = node ? missingHardware(needs.placement, node, isHardwareIn(survey)) : [];
    const said = pod.status?.message ? ` Its status says: ${pod.status.message}` : "";
    const lacks = missing ? ` ${nodeName} does not have ${describeNeeds(missing)} now.` : "";
    return [{ cause: "finished", message: `It has finished, and waits for nothing.${lacks}${said}` }];
  }
  if (!node) return [{ cause: "node-gone", message: `Its node, ${nodeName}, no longer exists.` }];
  const verdict = decideEviction(survey, facts);
  if (verdict) return explainVerdict(survey, facts, node, verdict);

  const down: Finding[] = node.ready ? [] : [{ cause: "not-ready", message: `Its node, ${nodeName}, is not ready.` }];
  const lost = [...missingPaths(survey, facts, node), ...foreignLosses(survey, facts, node)];
  if (lost.length > 0) return [...lost, ...down];
  if (!fits(needs.placement, node)) {
    const message = `${nodeName} no longer meets its requirement ${unmetOn(node, needs.placement)}, which is not for a device that an agent labels now.`;
    return [{ cause: "excluded", message }, ...down];
  }
  const unread = facts.deviceClaims.length > 0 && unreadFor(survey, facts);
  if (unread) return [...down, { ...unread, message: "Its claims and their devices cannot be read.", remedy: RIGHTS }];
  return [...down, ...describeHoldings(survey, pod, facts, node)];
}

const RIGHTS = "Grant list on pods, resourceclaims, resourceclaimtemplates, resourceslices and deviceclasses.";

function explainVerdict(
  survey: Survey,
  pod: PodFacts,
  home: NodeFacts,
  { loss, targets, blockers }: EvictionDecision,
): Finding[] {
  if (loss.doubt) return loss.doubt.cause === "no-agent" ? [noAgentOn([home])] : [...blockers];
  const left = `Its device has left: ${describeLoss(pod, loss)}.`;
  const history = departuresFrom(home, pod.since, loss)
    .slice(0, 3)
    .map((departure) => wasOn(home, departure));
  if (targets.length === 0) {
    const absent = blockers[0]?.cause === "no-device" ? explainNoHolder(survey, pod) : [];
    return [{ cause: "device-left", message: left }, ...(absent.length > 0 ? absent : blockers), ...history];
  }
  const { exemption } = pod.origin;
  const remedy = exemption
    ? `\`hwlabel follow\` leaves this pod alone, as it ${exemption}.`
    : "Delete the pod to move it, or let `hwlabel follow` do that.";
  const message = `${left} The pod now fits ${describeNodes(targets)}.`;
  return [{ cause: "device-left", message, remedy, nodes: namesOf(targets) }, ...history];
}

/** The node has the labels, but not the very device that a host path names. */
function missingPaths(survey: Survey, pod: PodFacts, home: NodeFacts): Finding[] {
  return serialPathsOf(pod)
    .filter((path) => hasSerialPath(home, path) === false)
    .flatMap((path): Finding[] => {
      const holders = nodesWhere(survey, (node) => hasSerialPath(node, path));
      const where = holders.length > 0 ? `it is on ${describeNodes(holders)}` : "no node has it";
      const message = `${home.name} has no ${path}, which the pod mounts; ${where}.`;
      const history = lastSeen(survey, {
        exact: true,
        matches: ({ serialPaths }) => Boolean(serialPaths?.includes(path)),
      });
      return [{ cause: "host-path", message, remedy: ONE_DEVICE, nodes: namesOf(holders) }, ...history];
    });
}

/** Nothing says whether another plugin's device has left, or only the plugin. */
function foreignLosses(survey: Survey, pod: PodFacts, home: NodeFacts): Finding[] {
  return Object.entries(pod.needs.requests)
    .filter(([name]) => isExtended(name))
    .filter(
      ([name, n]) =>
        (home.allocatable[name] ?? 0) < n || freeOn(survey, home, name) < 0 || pod.unhealthy.includes(name),
    )
    .map(([name]): Finding => {
      const holders = nodesWhere(survey, (node) => node !== home && node.allocatable[name]);
      const where = holders.length > 0 ? `It is offered on ${describeNodes(holders)}.` : "No other node offers it.";
      const message = `${home.name} no longer has all the ${name} that its pods hold: a device is away, or its plugin is down. ${where}`;
      const remedy =
        "Check the device, and its plugin's pod there. `hwlabel follow` does not act on other plugins' resources.";
      return { cause: "no-device", message, remedy, nodes: namesOf(holders) };
    });
}

function describeHoldings(survey: Survey, pod: Pod, { needs, deviceClaims }: PodFacts, node: NodeFacts): Finding[] {
  const isHardware = isHardwareIn(survey);
  const preferences = (pod.spec.affinity?.nodeAffinity?.[PREFERRED] ?? [])
    .map(({ preference }) => hardwareIn(preference ?? {}, isHardware))
    .filter((each) => each.length > 0);
  const unmet = preferences.filter((each) => !meetsAll(node.labels, each)).map((each) => preferred(each, survey));
  const required = needs.placement.filter((term) => fits([term], node)).flatMap((term) => hardwareIn(term, isHardware));
  const labels = [...required, ...preferences.filter((each) => meetsAll(node.labels, each)).flat()];
  const held = new Set([
    ...labels.map((each) => describeNeeds([each])),
    ...Object.keys(needs.requests).filter(isExtended),
    ...deviceClaims.flatMap(({ claim }) => (claim ? `the devices of the claim ${claim}` : [])),
  ]);
  if (held.size > 0)
    return [{ cause: "has-device", message: `${node.name} has ${[...held].join(" and ")}.` }, ...unmet];
  return unmet.length > 0
    ? unmet
    : [{ cause: "not-pinned", message: `It needs no hardware label to run on ${node.name}.` }];
}

function preferred(needs: readonly Requirement[], survey: Survey): Finding {
  const holders = nodesWhere(survey, (node) => meetsAll(node.labels, needs));
  const where = holders.length > 0 ? `it is on ${describeNodes(holders)}` : "no node has it";
  const typos = needs.flatMap(({ key }) => misspelling(key, survey)?.finding.message ?? []);
  const message = [`It only prefers ${describeNeeds(needs)}, and runs without; ${where}.`, ...typos].join(" ");
  return { cause: "not-preferred", message, nodes: namesOf(holders) };
}
