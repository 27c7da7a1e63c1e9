import type { Config } from "../../core/config/config.ts";
import type { Snapshot } from "../../core/daemon/snapshot.ts";
import type { UsbDevice } from "../../core/devices/device.ts";
import { type Departure, INVENTORY } from "../../core/inventory/annotation.ts";
import type { NodeMetadata, NodePatch } from "../../core/kube/types.ts";
import { labelDevices } from "../../core/labels/device-labels.ts";
import { countedLabels, missingKey, missingName } from "../../core/labels/hwlabel.ts";
import { entriesWithHeld, type HeldNames } from "../absences/held-names.ts";
import type { Shortfall } from "../absences/shortfalls.ts";
import { fitAnnotations } from "./annotation-size.ts";
import { earliest, type GraceTimers, type GraceTiming, nextRelease } from "./grace.ts";
import { planInventory } from "./inventory.ts";
import { type DesiredLabels, type LabelState, planLabels } from "./labels.ts";
import type { NodeChanges } from "./patch.ts";

export interface PlanInput {
  readonly node: NodeMetadata;
  readonly snapshot: Snapshot;
  readonly config: Config;
  readonly absent: {
    readonly departures: readonly Departure[];
    readonly shortfalls: readonly Shortfall[];
    readonly held?: HeldNames | undefined;
  };
  readonly timing: GraceTiming;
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
    const { node, snapshot, config, absent, timing } = input;
    this.#resetIfStale(input);
    this.#arrivals = this.#arrivals.filter(({ at }) => at > snapshot.takenAt);
    const observed = {
      entries: entriesWithHeld(snapshot, absent.held),
      complete: snapshot.complete,
      departures: absent.departures,
    };
    const mode = config.settings.deviceAnnotation;
    const { text, timers } = planInventory(
      node.annotations?.[INVENTORY],
      observed,
      mode,
      this.#inventoryTimers,
      timing,
    );
    this.#inventoryTimers = timers;
    const changes = this.#planLabels(input, text);
    this.dueAt = earliest([nextRelease(this.#labels.timers, timing), nextRelease(timers, timing)]);
    return changes;
  }

  /** Adds the labels that one new device gives and the snapshot lacks. Counts and the annotation wait for the scan. */
  planArrival(input: PlanInput, device: UsbDevice, now: number): NodeChanges {
    // NodeFeatureRules can depend on other devices, and on strings that cannot be read yet.
    const labelling = { ...input.config.labelling, featureRules: undefined };
    this.#arrivals.push({ labels: labelDevices({ devices: [device], problems: [] }, labelling).labels, at: now });
    this.#resetIfStale(input);
    return { ...this.#planLabels(input, undefined), complete: false };
  }

  /** Called before a patch is sent, since it may be applied even if its reply is lost. */
  noteSending({ labels }: NodePatch): void {
    for (const [key, value] of Object.entries(labels)) if (value !== null) this.#labels.written.set(key, value);
  }

  /** If someone puts a removed label back, it gets a whole grace again. */
  noteApplied({ labels }: NodePatch): void {
    for (const [key, value] of Object.entries(labels)) if (value === null) this.#labels.timers.delete(key);
  }

  #resetIfStale({ node, snapshot }: PlanInput): void {
    if (node.uid !== this.#uid) this.#labels.written.clear();
    // An incomplete scan may have missed a device that came back, so the graces start again.
    if (node.uid !== this.#uid || !snapshot.complete) {
      this.#labels.timers.clear();
      this.#inventoryTimers = new Map();
    }
    this.#uid = node.uid;
  }

  #planLabels(input: PlanInput, inventory: NodeChanges["inventory"]): NodeChanges {
    const labels = planLabels(input.node, this.#desiredLabels(input), this.#labels, input.timing);
    this.#labels = labels.state;
    const fitted = fitAnnotations(input.node, labels, inventory);
    return { ...fitted, labels, complete: input.snapshot.complete, warnings: labels.warnings.concat(fitted.warnings) };
  }

  #desiredLabels({ snapshot, config, absent }: PlanInput): DesiredLabels {
    const { prefix, formats } = config.labelling;
    const [labels, named] = [new Map(snapshot.labels), new Set(snapshot.named)];
    for (const [key, value] of countedLabels(absent.held?.counts ?? new Map(), prefix)) {
      if (!(Number(labels.get(key)) > Number(value))) labels.set(key, value);
      named.add(key);
    }
    for (const arrival of this.#arrivals)
      for (const [key, value] of arrival.labels) if (!labels.has(key)) labels.set(key, value);
    for (const { name, missing } of absent.shortfalls) labels.set(missingKey(prefix, name), String(missing));
    return {
      labels,
      named,
      complete: snapshot.complete,
      adopts: (key) => formats.some((format) => format.adopts(key)),
      isShortfall: (key) => key === missingKey(prefix, missingName(key) ?? ""),
    };
  }
}
