import { distance } from "fastest-levenshtein";
import { missingKey } from "../../core/labels/hwlabel.ts";
import { meets, type Requirement } from "../../core/labels/selector.ts";
import { catalogRules } from "../../core/rules/catalog.ts";
import type { Cluster } from "../../core/scheduling/cluster/cluster.ts";
import { isHardwareIn } from "../../core/scheduling/cluster/indexes.ts";
import { describeNodes, namesOf } from "../../core/scheduling/cluster/node-facts.ts";
import { fits, hardwareIn, type Placement, withoutHardware } from "../../core/scheduling/cluster/placement.ts";
import { matcherForId, matcherForLabel, subjectOf } from "../../core/scheduling/loss/device-matcher.ts";
import { describeNeeds } from "../../core/scheduling/need.ts";
import { type Finding, lastSeen, noAgentOn, nodesWhere, pluggedInto } from "./finding.ts";

/** Why no node has the hardware labels that a pod requires. If the pod has run, they cannot be misspelt. */
export function explainMissingLabels(placement: Placement, cluster: Cluster, hasRun: boolean): Finding[] {
  const nodes = [...cluster.nodes.values()];
  const isHardware = isHardwareIn(cluster);
  const otherwise = withoutHardware(placement, isHardware);
  const eligible = nodes.filter((node) => fits(otherwise, node));
  const withoutAgent = eligible.filter((node) => !node.owned);
  const findings = placement.flatMap((term) => {
    const needs = hardwareIn(term, isHardware);
    const unmet = needs.filter((need) => !nodes.some((node) => meets(node.labels, need)));
    if (unmet.length > 0) return unmet.flatMap((need) => explainUnmet(need, cluster, hasRun));
    return needs.length > 0 ? [explainSplitNeeds(needs, cluster)] : [];
  });
  if (withoutAgent.length === 0) return findings;
  // Where no agent has looked, a device is unknown, not absent.
  if (withoutAgent.length < eligible.length) return [...findings, noAgentOn(withoutAgent)];
  return [...findings.filter(({ cause }) => cause === "misspelt" || cause === "unlabelled"), noAgentOn(withoutAgent)];
}

function explainUnmet(need: Requirement, cluster: Cluster, hasRun: boolean): Finding[] {
  const labelled = nodesWhere(cluster, (node) => Object.hasOwn(node.labels, need.key));
  const wanted = describeNeeds([need]);
  const absent: Finding = {
    cause: "no-device",
    message: `No node has ${wanted}.`,
    remedy: need.key.includes(".serial.")
      ? "Plug the device in, and check that the agents run with serials on."
      : "Plug the device in; `hwlabel devices` shows what the agents see.",
  };
  const history = lastSeen(cluster, matcherForLabel(cluster, need.key));
  if (labelled.length === 0) {
    const unlabelled = explainUnlabelled(need.key, cluster);
    if (unlabelled) return [unlabelled];
    if (hasRun || history.length > 0) return [absent, ...history];
    const typo = misspelling(need.key, cluster);
    return typo?.sure ? [typo.finding] : [unknownName(need.key, cluster) ?? absent, ...(typo ? [typo.finding] : [])];
  }
  const valueOn = (node: (typeof labelled)[number]): string => node.labels[need.key] ?? "";
  if (need.key.endsWith(".count")) {
    const most = labelled.reduce((count, node) => Math.max(count, Number(valueOn(node))), 0);
    const best = labelled.filter((node) => Number(valueOn(node)) === most);
    const message = `No node has ${wanted}; the most is ${most}, on ${describeNodes(best)}.`;
    return [{ cause: "too-few", message, nodes: namesOf(best) }, ...history];
  }
  const values = [...new Set(labelled.map(valueOn))];
  const seen = `No node has ${wanted}; on ${describeNodes(labelled)} its value is ${values.slice(0, 3).join(" or ")}.`;
  if (need.operator !== "In") return [{ cause: "no-device", message: seen }];
  const isTypo = values.join() === "true" || need.values?.some((value) => nearestKey(value, values, []));
  if (hasRun || !isTypo) return [{ ...absent, message: seen }];
  return [{ cause: "misspelt", message: seen, remedy: "Correct the value in the workload.", nodes: namesOf(labelled) }];
}

/** The device is plugged in, but gets no such label: its class has no ID labels, say, or the prefix has changed. */
function explainUnlabelled(key: string, cluster: Cluster): Finding | undefined {
  const matcher = matcherForLabel(cluster, key);
  const plugged = pluggedInto(cluster, matcher);
  const [node] = plugged;
  // If the annotation omits serials, any device of that model would seem to be the one with this serial.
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
export function unknownName(key: string, cluster: Cluster): Finding | undefined {
  const name = subjectOf(key);
  const isExpected = nodesWhere(cluster, ({ labels }) => labels[missingKey(cluster.prefix, name)]).length > 0;
  if (name.includes(".") || isExpected || catalogRules().some((rule) => rule.name === name)) return undefined;
  return {
    cause: "no-device",
    message: `No node has ${key}, and no rule gives it as far as the Nodes show: ${name} is not in the catalog, and no agent has reported it.`,
    remedy: `Name the device with \`hwlabel rule ${name}\`. If the config has that rule already, plug the device in.`,
  };
}

/** Suggests a real key for one that no node has. The typo may be in the prefix, so any key is tried. */
export function misspelling(typed: string, cluster: Cluster): { finding: Finding; sure: boolean } | undefined {
  const nodes = [...cluster.nodes.values()];
  const real = new Set(nodes.flatMap((node) => Object.keys(node.labels)));
  const known = catalogRules().map(({ name }) => `${cluster.prefix}/${name}`);
  const likely = real.has(typed) ? undefined : nearestKey(typed, [...real].filter(isHardwareIn(cluster)), known);
  if (!likely) return undefined;
  const labelled = nodes.filter((node) => Object.hasOwn(node.labels, likely.key));
  const where = labelled.length > 0 ? `on ${describeNodes(labelled)}` : "which no node has now";
  const doubt = likely.sure ? `No node has ${typed}, which looks` : `${typed} may be`;
  const finding: Finding = {
    cause: "misspelt",
    message: `${doubt} misspelt: the nearest real label is ${likely.key}, ${where}.`,
    remedy: likely.sure ? "Correct the key in the workload." : undefined,
    nodes: namesOf(labelled),
  };
  return { finding, sure: likely.sure };
}

function explainSplitNeeds(needs: readonly Requirement[], cluster: Cluster): Finding {
  const where = (need: Requirement): string => describeNodes(nodesWhere(cluster, (node) => meets(node.labels, need)));
  const places = needs.map((need) => `${describeNeeds([need])} is on ${where(need)}`);
  return { cause: "no-device", message: `No one node has all that it needs: ${places.join("; ")}.` };
}

interface NearestKey {
  readonly key: string;
  /** False where the typed key may just as well name another device: a well-formed ID, or `meter2` beside `meter1`. */
  readonly sure: boolean;
}

const WELL_FORMED_ID = /^(usb|pci|pci\.class)(\.[0-9a-f]{4}){2}(\.serial\..+)?$/;
const INDEX_SUFFIX = /[-_]?\d+$|[-_][a-z]$/;

/** The key that the user most likely meant. `known` keys are valid even if no node has them. */
function nearestKey(typed: string, real: Iterable<string>, known: readonly string[]): NearestKey | undefined {
  const count = typed.endsWith(".count") ? ".count" : "";
  const base = typed.slice(0, typed.length - count.length);
  const name = nameOf(base);
  const isId = WELL_FORMED_ID.test(name);
  // A valid name may be wrong only in its prefix, and an ID or a short name is soon two edits from an unrelated one.
  let allowedEdits = isId || name.length < 6 ? 1 : 2;
  if (known.includes(base)) allowedEdits = 0;
  const isNear = (key: string): boolean => distance(prefixOf(base), prefixOf(key)) <= 2;
  const [best] = [...real, ...known.filter((key) => isNear(key) || prefixOf(base) === "")]
    .filter((key) => key !== base && !key.endsWith(".count"))
    .map((key) => ({ key, edits: editsBetween(name, nameOf(key)) }))
    .filter(({ key, edits }) => edits === 0 || (edits <= allowedEdits && isNear(key)))
    .filter(({ key }) => !(known.includes(base) && known.includes(key)))
    .sort((a, b) => a.edits - b.edits || distance(base, a.key) - distance(base, b.key));
  if (!best) return undefined;
  const isSibling = isId || name.replace(INDEX_SUFFIX, "") === nameOf(best.key).replace(INDEX_SUFFIX, "");
  return { key: best.key + count, sure: best.edits === 0 || !isSibling };
}

/** The edit distance, ignoring case and the kind of separator. Two swapped letters count as one edit. */
function editsBetween(typed: string, real: string): number {
  const normalize = (name: string): string => name.toLowerCase().replace(/[._-]/g, ".");
  const a = normalize(typed);
  const b = normalize(real);
  const at = [...a].findIndex((character, index) => character !== b[index]);
  const swapped = at >= 0 && a.slice(0, at) + a.charAt(at + 1) + a.charAt(at) + a.slice(at + 2) === b;
  return swapped ? 1 : distance(a, b);
}

function nameOf(key: string): string {
  return key.slice(key.indexOf("/") + 1);
}

function prefixOf(key: string): string {
  return key.slice(0, key.indexOf("/") + 1);
}
