import { ALLOCATIONS, type NodeAllocations, parseAllocations } from "../../inventory/allocations.ts";
import { type Departure, type Group, INVENTORY, parseInventory } from "../../inventory/annotation.ts";
import type { Node, Taint } from "../../kube/types.ts";
import { OWNED, parseOwned } from "../../labels/ownership.ts";
import type { Labels } from "../../labels/selector.ts";
import { type Intern, notInterned } from "./intern.ts";
import { millisecondsOf } from "./pod.ts";
import { type Amounts, amountsOf } from "./resources.ts";

/** What placement needs to know of a Node. */
export interface NodeFacts {
  readonly name: string;
  readonly labels: Labels;
  /** When this Node object was made, in milliseconds. */
  readonly registeredAt: number;
  readonly ready: boolean;
  readonly cordoned: boolean;
  readonly taints: readonly Taint[];
  readonly allocatable: Amounts;
  /** The keys that its agent wrote; undefined where no agent has been. */
  readonly owned: readonly string[] | undefined;
  /** Undefined where the device annotation is off, or cannot be read. */
  readonly devices: readonly Group[] | undefined;
  /** The annotation had no room for them all. */
  readonly omitsDevices: boolean;
  readonly departures: readonly Departure[];
  /** What its plugin reports. Undefined where there is no such annotation, or it cannot be read. */
  readonly allocations: NodeAllocations | undefined;
}

export function nodeFactsOf({ metadata, spec, status }: Node, intern: Intern = notInterned): NodeFacts {
  const owned = parseOwned(metadata.annotations?.[OWNED]);
  const parsed = parseInventory(metadata.annotations?.[INVENTORY]);
  const inventory = typeof parsed === "string" ? undefined : parsed;
  const allocations = parseAllocations(metadata.annotations?.[ALLOCATIONS]);
  return {
    name: metadata.name,
    labels: metadata.labels ?? {},
    registeredAt: millisecondsOf(metadata.creationTimestamp),
    ready: status?.conditions?.find(({ type }) => type === "Ready")?.status === "True" && !metadata.deletionTimestamp,
    cordoned: spec?.unschedulable ?? false,
    taints: intern(spec?.taints ?? []),
    allocatable: intern(amountsOf(status?.allocatable)),
    owned: owned.state === "absent" ? undefined : intern([...owned.labels]),
    devices: inventory?.groups.map(intern),
    omitsDevices: Boolean(inventory?.omitted),
    departures: inventory?.departures ?? [],
    allocations: typeof allocations === "string" ? undefined : allocations,
  };
}
