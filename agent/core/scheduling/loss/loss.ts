import type { ReportedDevice } from "../../inventory/allocations.ts";
import type { InventoryEntry } from "../../inventory/entry.ts";
import { attributeText, TEXT_ATTRIBUTES, withoutShare } from "../../labels/claims.ts";
import { meets, meetsAll, type Requirement } from "../../labels/selector.ts";
import { isHardwareIn } from "../cluster/assigned-pods.ts";
import type { ClaimedDevice } from "../cluster/claim-facts.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { compileSelectors } from "../cluster/device-selector.ts";
import { classServing } from "../cluster/extended-resources.ts";
import { perQuery } from "../cluster/memo.ts";
import type { NodeFacts } from "../cluster/node-facts.ts";
import { hardwareIn, missingHardware } from "../cluster/placement.ts";
import { type PodFacts, pluginResourcesOf } from "../cluster/pod-facts.ts";
import { isWithdrawn, matchesOf } from "../cluster/pools.ts";
import { freeOn } from "../filters/node-resources.ts";
import { describeNeeds } from "../need.ts";
import { doubtAbout } from "./departure.ts";
import { type DeviceMatcher, matcherForLabel, matcherForName } from "./device-matcher.ts";
import { pluginReportOn } from "./reported.ts";
import type { Doubt, Loss } from "./types.ts";

/** A loss that is inferred from what the node no longer shows. */
type Guess = Omit<Loss, "state" | "summary">;

const BY_SEVERITY: readonly Loss["state"][] = ["left", "replaced", "stale", "unusable", "doubt"];

/**
 * What is wrong with a scheduled pod's devices; undefined if nothing is. Of several losses it gives one that
 * justifies an eviction, if there is one. The plugin's report is used where it has one, and a guess elsewhere.
 */
export function lossOf(cluster: Cluster, pod: PodFacts): Loss | undefined {
  const home = cluster.nodes.get(pod.nodeName ?? "");
  if (!home) return undefined;
  const { covered, losses } = pluginReportOn(cluster, pod, home);
  const guesses = [
    ...lostLabels(cluster, pod, home),
    ...lostResources(cluster, pod, home, covered),
    ...lostClaims(cluster, pod, home, covered),
  ].map((guess): Loss => {
    const { what, doubt } = guess;
    if (!doubt) return { ...guess, state: "left", summary: `${home.name} no longer has ${what}` };
    return { ...guess, state: "doubt", summary: `${home.name} no longer shows ${what}, but ${doubt.text}` };
  });
  const all = [...losses, ...guesses].sort((a, b) => BY_SEVERITY.indexOf(a.state) - BY_SEVERITY.indexOf(b.state));
  return all.find(isCertain) ?? all[0];
}

export function isCertain({ doubt, unconfirmed }: Loss): boolean {
  return !doubt && !unconfirmed;
}

/** Whether a new pod on the same node would have a working device. */
export function healsInPlace({ state }: Loss): boolean {
  return state === "replaced" || state === "stale";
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
      return { ...lost, what: describeNeeds(missing), doubt: doubtAbout(cluster, home, pod.since, lost) };
    });
    return each.find(({ doubt }) => !doubt) ?? (each[0] as Guess);
  });
  return [losses.find(({ doubt }) => doubt) ?? losses[0] ?? []].flat();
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
    const doubt = doubtAbout(cluster, home, pod.since, { ...matcher, key, others: offered });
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
  return cachedClassMatcher(cluster, { deviceClass, selectors });
}

const cachedClassMatcher = perQuery((cluster, query: { deviceClass: string; selectors: readonly string[] }) => {
  const ofClass = cluster.deviceclasses?.get(query.deviceClass)?.selectors;
  const select = ofClass && compileSelectors(cluster, [...ofClass, ...query.selectors]);
  const isSelected = (entry: InventoryEntry, name: string): boolean => {
    const texts = { ...entry, name, driver: entry.drivers?.join(",") };
    const attributes = Object.fromEntries(
      TEXT_ATTRIBUTES.map((key) => [key, { string: attributeText(texts[key] ?? "") }]),
    );
    return select?.({ driver: cluster.prefix, attributes }) === true;
  };
  return {
    exact: true,
    matches: (entry: InventoryEntry) => entry.names?.some((name) => isSelected(entry, name)) ?? false,
  };
});

function offeredNameOf(cluster: Cluster, deviceClass: string): string {
  const [first] = matchesOf(cluster, { deviceClass, selectors: [] }).values();
  return first?.devices[0]?.attributes?.name?.string ?? deviceClass.replace(`.${cluster.prefix}`, "");
}

/** The hardware labels of the first alternative that a node has them all for. */
export function labelsHeld(cluster: Cluster, { needs }: PodFacts, node: NodeFacts): string | undefined {
  const held = needs.placement
    .map((term) => hardwareIn(term, isHardwareIn(cluster)))
    .find((each) => each.length > 0 && meetsAll(node.labels, each));
  return held && describeNeeds(held);
}
