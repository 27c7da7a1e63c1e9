import type { Config } from "../../core/config/config.ts";
import type { Snapshot } from "../../core/daemon/snapshot.ts";
import type { UsbDevice } from "../../core/devices/device.ts";
import { type Departure, INVENTORY } from "../../core/inventory/annotation.ts";
import { entriesOf } from "../../core/inventory/entry.ts";
import { formatHealth, HEALTH, parseHealth } from "../../core/inventory/health.ts";
import type { NodeMetadata, NodePatch } from "../../core/kube/types.ts";
import { labelDevices } from "../../core/labels/device-labels.ts";
import { missingKey, missingName, nameInKey } from "../../core/labels/hwlabel.ts";
import type { Unknown } from "../../core/labels/unknown.ts";
import type { DaemonProblem } from "../../core/telemetry/status.ts";
import type { Shortfall } from "../absences/shortfalls.ts";
import { type GraceTimers, type GraceTiming, nextRelease } from "../grace.ts";
import { planInventory } from "./inventory.ts";
import { type DesiredLabels, type LabelPlan, type LabelState, planLabels } from "./labels.ts";
import { fitAnnotations, type NodeChanges } from "./patch.ts";

// A config may expect a thousand names, and the Node's annotations have little room.
const MAX_MISSING = 100;

export interface PlanInput {
  readonly node: NodeMetadata;
  readonly snapshot: Snapshot;
  readonly config: Config;
  readonly timing: GraceTiming;
  /** The names whose DeviceRules cannot be read. */
  readonly heldNames: ReadonlySet<string> | undefined;
  /** Those names, and what the scan leaves unknown. */
  readonly unknown: Unknown;
  readonly departures: readonly Departure[];
  readonly shortfalls: readonly Shortfall[];
  readonly problems: readonly DaemonProblem[];
  readonly inPod: boolean;
}

/** Works out what to change on the Node, and carries the graces from one snapshot to the next. */
export class Planner {
  /** When the next grace ends. */
  dueAt: number | undefined;
  #labels: LabelState = { timers: new Map(), written: new Map() };
  #inventoryTimers: GraceTimers = new Map();
  /** The labels of the USB devices that have arrived since the latest scan began. */
  #arrivals: { readonly labels: ReadonlyMap<string, string>; readonly at: number }[] = [];
  #uid: string | undefined;

  plan(input: PlanInput): NodeChanges {
    const { node, snapshot, config, timing, unknown, departures } = input;
    this.#forgetOtherNode(node);
    this.#arrivals = this.#arrivals.filter(({ at }) => at > snapshot.takenAt);
    const seen = { entries: entriesOf(snapshot.devices), departures, unknown };
    const mode = config.settings.deviceAnnotation;
    const inventory = planInventory(node.annotations?.[INVENTORY], seen, mode, this.#inventoryTimers, timing);
    this.#inventoryTimers = inventory.timers;
    const changes = this.#planWith(input, inventory.text);
    this.dueAt = nextRelease([...this.#labels.timers.values(), ...inventory.timers.values()], timing);
    return changes;
  }

  /** Adds the labels that one new device gives and the snapshot lacks. Counts and the device list wait for the scan. */
  planArrival(input: PlanInput, device: UsbDevice, now: number): NodeChanges {
    // NodeFeatureRules can depend on other devices, and on strings that cannot be read yet.
    const labelling = { ...input.config.labelling, featureRules: undefined };
    this.#arrivals.push({ labels: labelDevices({ devices: [device], problems: [] }, labelling).labels, at: now });
    this.#forgetOtherNode(input.node);
    return { ...this.#planWith(input, input.node.annotations?.[INVENTORY]), complete: false };
  }

  /** Called before a patch is sent, since it may be applied even if its reply is lost. */
  noteSending({ labels }: NodePatch): void {
    for (const [key, value] of Object.entries(labels)) if (value !== null) this.#labels.written.set(key, value);
  }

  /** If someone puts a removed label back, it gets a whole grace again. */
  noteApplied({ labels }: NodePatch): void {
    for (const [key, value] of Object.entries(labels)) if (value === null) this.#labels.timers.delete(key);
  }

  /** A Node that was deleted and made again owes nothing to its predecessor. */
  #forgetOtherNode({ uid }: NodeMetadata): void {
    if (uid === this.#uid) return;
    this.#uid = uid;
    this.#labels = { timers: new Map(), written: new Map() };
    this.#inventoryTimers = new Map();
  }

  #planWith(input: PlanInput, inventory: string | undefined): NodeChanges {
    const labels = planLabels(input.node, this.#desiredLabels(input), this.#labels, input.timing);
    this.#labels = labels.state;
    const fitted = fitAnnotations(input.node, labels, { health: planHealth(input, labels), inventory });
    const warnings = [...labels.warnings, ...fitted.warnings];
    return { ...fitted, labels, warnings, complete: !input.unknown.wholeBus };
  }

  #desiredLabels({ snapshot, config, unknown, shortfalls }: PlanInput): DesiredLabels {
    const { prefix, formats } = config.labelling;
    const labels = new Map(snapshot.labels);
    for (const arrival of this.#arrivals)
      for (const [key, value] of arrival.labels) if (!labels.has(key)) labels.set(key, value);
    for (const { name, missing } of shortfalls) labels.set(missingKey(prefix, name), String(missing));
    return {
      labels,
      named: snapshot.named,
      isUnknown: unknown.hasLabel,
      adopts: (key) => formats.some((format) => format.adopts && format.subjectOf(key) !== undefined),
      isShortfall: (key) => key.startsWith(`${prefix}/`) && missingName(key) !== undefined,
    };
  }
}

/** The text of the health annotation, for a Node with the planned labels. */
function planHealth(input: PlanInput, labels: LabelPlan): string {
  const { config, shortfalls, problems, inPod } = input;
  const { leftOut, warnings } = labels.limit;
  const missing = shortfalls
    .filter(({ name }) => leftOut.has(missingKey(config.labelling.prefix, name)))
    .slice(0, MAX_MISSING)
    .map(({ name, expected, missing }) => ({ name, expected, present: expected - missing }));
  return formatHealth({
    problems: [...problems, ...warnings.map((message) => ({ cause: "label-limit", message }))],
    missing,
    deviceRules: deviceRuleNamesToPublish(input, labels),
    inPod,
  });
}

/** Only names that are in this Node's labels, so that a new DeviceRule costs no write on a Node that lacks its device. */
function deviceRuleNamesToPublish(
  { node, config, unknown, heldNames }: PlanInput,
  { ours, changes, state }: LabelPlan,
): string[] {
  const { deviceRuleNames } = config;
  if (!deviceRuleNames) return [];
  const published = parseHealth(node.annotations?.[HEALTH]);
  const listed = new Set(typeof published === "string" ? [] : published.deviceRules);

  const names = new Set<string>();
  for (const key of [...ours, ...changes.keys()]) {
    const name = nameInKey(key);
    if (name === undefined || changes.get(key) === null) continue;
    // Deleting the definition first deletes each object, and a restart must still hold the labels that they gave.
    const outlivesItsRule = listed.has(name) && (state.timers.has(key) || unknown.hasName(name));
    if (deviceRuleNames.has(name) || heldNames?.has(name) || outlivesItsRule) names.add(name);
  }
  return [...names].sort();
}
