import { missingKey } from "../labels/missing.ts";
import { meets, type Requirement } from "../labels/selector.ts";
import { isHardwareIn } from "../scheduling/cluster/assigned-pods.ts";
import { describeNodes, namesOf } from "../scheduling/filters/node.ts";
import { matcherForId, matcherForLabel, subjectOf } from "../scheduling/loss/device-matcher.ts";
import { describeNeeds } from "../scheduling/need.ts";
import { fits, hardwareIn, type Placement, withoutHardware } from "../scheduling/placement.ts";
import { type Finding, noAgentOn, nodesWhere, type Survey } from "./finding.ts";
import { respell } from "./spelling.ts";
import { lastSeen, pluggedInto } from "./whereabouts.ts";

/** Why no node meets the hardware requirements of any alternative. A pod that has run had them spelt right. */
export function explainAbsence(placement: Placement, survey: Survey, hasRun: boolean): Finding[] {
  const [nodes, isHardware] = [[...survey.nodes.values()], isHardwareIn(survey)];
  const otherwise = withoutHardware(placement, isHardware);
  const eligible = nodes.filter((node) => fits(otherwise, node));
  const unwatched = eligible.filter((node) => !node.owned);
  const findings = placement.flatMap((term) => {
    const needs = hardwareIn(term, isHardware);
    const unmet = needs.filter((need) => !nodes.some((node) => meets(node.labels, need)));
    if (unmet.length > 0) return unmet.flatMap((need) => explainUnmet(need, survey, hasRun));
    return needs.length > 0 ? [scattered(needs, survey)] : [];
  });
  if (unwatched.length === 0) return findings;
  // Where no agent has looked, a device is unknown, not absent.
  if (unwatched.length < eligible.length) return [...findings, noAgentOn(unwatched)];
  return [...findings.filter(({ cause }) => cause === "misspelt" || cause === "unlabelled"), noAgentOn(unwatched)];
}

function explainUnmet(need: Requirement, survey: Survey, hasRun: boolean): Finding[] {
  const carriers = nodesWhere(survey, (node) => Object.hasOwn(node.labels, need.key));
  const wanted = describeNeeds([need]);
  const absent: Finding = {
    cause: "no-device",
    message: `No node has ${wanted}.`,
    remedy: need.key.includes(".serial.")
      ? "Plug the device in, and check that the agents run with serials on."
      : "Plug the device in; `hwlabel devices` shows what the agents see.",
  };
  const history = lastSeen(survey, matcherForLabel(survey, need.key));
  if (carriers.length === 0) {
    const unlabelled = explainUnlabelled(need.key, survey);
    if (unlabelled) return [unlabelled];
    if (hasRun || history.length > 0) return [absent, ...history];
    const typo = misspelling(need.key, survey);
    return typo?.sure ? [typo.finding] : [unheardOf(need.key, survey) ?? absent, ...(typo ? [typo.finding] : [])];
  }
  const valueOn = (node: (typeof carriers)[number]): string => node.labels[need.key] ?? "";
  if (need.key.endsWith(".count")) {
    const most = carriers.reduce((count, node) => Math.max(count, Number(valueOn(node))), 0);
    const best = carriers.filter((node) => Number(valueOn(node)) === most);
    const message = `No node has ${wanted}; the most is ${most}, on ${describeNodes(best)}.`;
    return [{ cause: "too-few", message, nodes: namesOf(best) }, ...history];
  }
  const values = [...new Set(carriers.map(valueOn))];
  const seen = `No node has ${wanted}; on ${describeNodes(carriers)} its value is ${values.slice(0, 3).join(" or ")}.`;
  if (need.operator !== "In") return [{ cause: "no-device", message: seen }];
  const isTypo = values.join() === "true" || need.values?.some((value) => respell(value, values, []));
  if (hasRun || !isTypo) return [{ ...absent, message: seen }];
  return [{ cause: "misspelt", message: seen, remedy: "Correct the value in the workload.", nodes: namesOf(carriers) }];
}

/** The device is plugged in, but gets no such label: its class has no ID labels, say, or the prefix has changed. */
function explainUnlabelled(key: string, survey: Survey): Finding | undefined {
  const matcher = matcherForLabel(survey, key);
  const plugged = pluggedInto(survey, matcher);
  const [node] = plugged;
  // With serials off, any twin would pass for the one with that serial.
  if (!node || key.includes(".serial.")) return undefined;
  const entries = node.devices?.map(({ entry }) => entry).filter(matcher.matches) ?? [];
  const labels = (node.owned ?? [])
    .filter((other) => !other.endsWith(".count") && Object.hasOwn(node.labels, other))
    .filter((other) =>
      entries.some((entry) => entry.names?.includes(subjectOf(other)) || matcherForId(other)?.(entry)),
    );
  const instead = labels.length > 0 ? `on ${node.name} it has ${labels.join(" and ")}` : "it has no label at all";
  return {
    cause: "unlabelled",
    message: `The device is plugged into ${describeNodes(plugged)}, but does not get the label ${key}; ${instead}.`,
    remedy: labels[0] ? `Select ${labels[0]} instead.` : "Give it a name with `hwlabel rule`, and select that.",
    nodes: namesOf(plugged),
  };
}

/** For a name that neither the catalog nor any Node knows. The agents' own config cannot be seen from here. */
export function unheardOf(key: string, survey: Survey): Finding | undefined {
  const name = subjectOf(key);
  const isExpected = nodesWhere(survey, ({ labels }) => labels[missingKey(survey.prefix, name)]).length > 0;
  if (name.includes(".") || isExpected || survey.known.includes(`${survey.prefix}/${name}`)) return undefined;
  return {
    cause: "no-device",
    message: `No node has ${key}, and no rule gives it as far as the Nodes show: ${name} is not in the catalog, and no agent has reported it.`,
    remedy: `Name the device with \`hwlabel rule ${name}\`. If the config has that rule already, plug the device in.`,
  };
}

/** For a key that is on no node. It need not be under the prefix, since the slip may be in the prefix. */
export function misspelling(typed: string, survey: Survey): { finding: Finding; sure: boolean } | undefined {
  const [nodes, isHardware] = [[...survey.nodes.values()], isHardwareIn(survey)];
  const real = new Set(nodes.flatMap((node) => Object.keys(node.labels)));
  const likely = real.has(typed) ? undefined : respell(typed, [...real].filter(isHardware), survey.known);
  if (!likely) return undefined;
  const carriers = nodes.filter((node) => Object.hasOwn(node.labels, likely.key));
  const where = carriers.length > 0 ? `on ${describeNodes(carriers)}` : "which no node has now";
  const doubt = likely.sure ? `No node has ${typed}, which looks` : `${typed} may be`;
  const finding: Finding = {
    cause: "misspelt",
    message: `${doubt} misspelt: the nearest real label is ${likely.key}, ${where}.`,
    remedy: likely.sure ? "Correct the key in the workload." : undefined,
    nodes: namesOf(carriers),
  };
  return { finding, sure: likely.sure };
}

function scattered(needs: readonly Requirement[], survey: Survey): Finding {
  const places = needs.map(
    (need) => `${describeNeeds([need])} is on ${describeNodes(nodesWhere(survey, (node) => meets(node.labels, need)))}`,
  );
  return { cause: "no-device", message: `No one node has all that it needs: ${places.join("; ")}.` };
}
