import type { Config } from "../../config/config.ts";
import { type Departure, INVENTORY } from "../../inventory/annotation.ts";
import { entriesOf } from "../../inventory/entry.ts";
import type { NodeMetadata, NodePatch } from "../../kube/types/core.ts";
import { missingKey, missingName } from "../../labels/missing.ts";
import type { Snapshot } from "../snapshot.ts";
import { fitAnnotations } from "./annotation-size.ts";
import { earliest, type GraceTimers, nextRelease, type Timing } from "./grace.ts";
import type { Changes } from "./patch.ts";
import { type LabelMemory, NO_MEMORY, type NodeLabels, planLabels, withSent } from "./plan.ts";
import { planInventory } from "./plan-inventory.ts";
import type { Shortfall } from "./shortfalls.ts";

export interface Absent {
  readonly departures: readonly Departure[];
  readonly shortfalls: readonly Shortfall[];
}

/** Runs the pure plans, and carries their graces from one snapshot to the next. */
export class Planner {
  dueAt: number | undefined;
  #labels: LabelMemory = NO_MEMORY;
  #inventoryHolds: GraceTimers = new Map();
  #uid: string | undefined;

  plan(node: NodeMetadata, snapshot: Snapshot, config: Config, absent: Absent, timing: Timing): Changes {
    const { complete, glance } = snapshot;
    if (node.uid !== this.#uid) this.#labels = NO_MEMORY;
    // A device may have come back while it could not be seen, so the grace starts again.
    if (node.uid !== this.#uid || (!complete && !glance)) {
      this.#labels = { ...this.#labels, holds: new Map() };
      this.#inventoryHolds = new Map();
    }
    this.#uid = node.uid;

    const labels = planLabels(node, labelsOf(snapshot, config, absent.shortfalls), this.#labels, timing);
    this.#labels = labels.memory;
    // A glance knows too little of a device to list it.
    let text: string | null | undefined;
    if (!glance) {
      const seen = { entries: entriesOf(snapshot.devices), complete, departures: absent.departures };
      const mode = config.settings.deviceAnnotation;
      ({ text, holds: this.#inventoryHolds } = planInventory(
        node.annotations?.[INVENTORY],
        seen,
        mode,
        this.#inventoryHolds,
        timing,
      ));
    }
    this.dueAt = earliest([nextRelease(this.#labels.holds, timing), nextRelease(this.#inventoryHolds, timing)]);
    const { warnings, ...fitted } = fitAnnotations(node, labels, text);
    return { labels, ...fitted, complete, warnings: [...labels.warnings, ...warnings] };
  }

  /** Called before a patch goes, since it can be applied even though its reply is lost. */
  noteSending({ labels }: NodePatch): void {
    this.#labels = withSent(this.#labels, new Map(Object.entries(labels)));
  }

  /** If someone puts a removed label back, it gets a whole grace again. */
  noteApplied({ labels }: NodePatch): void {
    const unspent = [...this.#labels.holds].filter(([key]) => labels[key] !== null);
    this.#labels = { ...this.#labels, holds: new Map(unspent) };
  }
}

function labelsOf(snapshot: Snapshot, { labelling }: Config, shortfalls: readonly Shortfall[]): NodeLabels {
  const { prefix, formats } = labelling;
  const missing = shortfalls.map(({ name, missing }) => [missingKey(prefix, name), String(missing)] as const);
  return {
    labels: new Map([...snapshot.labels, ...missing]),
    named: new Set([...snapshot.named, ...missing.map(([key]) => key)]),
    complete: snapshot.complete,
    adopts: (key) => formats.some((format) => format.adopts(key)),
    isShortfall: (key) => key === missingKey(prefix, missingName(key) ?? ""),
  };
}
