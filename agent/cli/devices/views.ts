import type { ReportedDevice } from "../../core/inventory/allocations.ts";
import { departureItem } from "../../core/inventory/annotation.ts";
import { fingerprint } from "../../core/inventory/entry.ts";
import { type NodeReport, offersOf } from "../../core/inventory/node-report.ts";
import { compareText, sortedUnique } from "../../core/text/compare.ts";
import { someOf, table } from "../../core/text/printable.ts";
import { type DeviceTitles, idText } from "../printing/device-text.ts";

/** One way to show a cluster. It is given a Node at a time, and keeps only what it shows. */
export interface View {
  add(report: NodeReport): void;
  /** For JSON and YAML. */
  lists(): Readonly<Record<string, Iterable<unknown>>>;
  table(): { readonly text: string; readonly notes: readonly string[] };
}

const STALE = "stale: the node is unreachable";
const MAX_TITLE = 72;

export function deviceList(titleOf: DeviceTitles): View {
  const reports: Pick<NodeReport, "node" | "stale" | "groups" | "offered">[] = [];
  const gaps = new DataGaps();
  function* items(): Generator<object> {
    for (const { node, stale, groups, offered } of reports)
      for (const { entry, count } of groups) {
        const allocation = allocationFields(offersOf(offered, entry));
        yield { node, ...entry, count, fingerprint: fingerprint(entry), ...allocation, ...(stale && { stale }) };
      }
  }
  return {
    add(report) {
      const { node, stale, groups, offered } = report;
      reports.push({ node, stale, groups, offered });
      gaps.add(report);
    },
    lists: () => ({ devices: items(), nodesWithoutData: gaps.nodesWithoutData }),
    table() {
      const rows = reports.flatMap(({ node, stale, groups, offered }) =>
        groups.map(({ entry, count }) => [
          node,
          entry.bus,
          idText(entry),
          entry.names?.join() ?? "",
          [stale && `(${STALE})`, titleOf(entry).slice(0, MAX_TITLE)].filter(Boolean).join(" "),
          entry.serial ?? "",
          entry.port ?? `(${count} alike)`,
          entry.drivers?.join() ?? "",
          entry.serialPaths?.join() ?? "",
          heldByText(offersOf(offered, entry)),
        ]),
      );
      const header = ["NODE", "BUS", "ID", "NAMES", "DEVICE", "SERIAL", "PORT", "DRIVER", "PATH", "HELD-BY"];
      const all = rows.concat(gaps.nodesWithoutData.map(({ node, reason }) => [node, "", "", "", `(${reason})`]));
      return { text: tableOrNothing(header, all), notes: rows.length === 0 ? ["no devices found"] : [] };
    },
  };
}

export function missingList(titleOf: DeviceTitles): View {
  const items: object[] = [];
  const rows: string[][] = [];
  const gaps = new DataGaps();
  return {
    add(report) {
      const { node, stale, unmet } = report;
      gaps.add(report);
      for (const { name, expected, present, departures } of unmet) {
        const left = departures.map(({ entry, leftAt, unobserved }) => departureItem({ entry, leftAt, unobserved }));
        items.push({ node, name, expected, present, departures: left, ...(stale && { stale }) });
        const lastThere = departures.map(({ entry, leftAt, unobserved }) => [
          `${idText(entry)} ${titleOf(entry).slice(0, MAX_TITLE)}`.trim(),
          entry.serial ?? "",
          entry.port ?? "",
          `${unobserved ? "before " : ""}${leftAt.replace(/\.\d+/, "")}`,
        ]);
        for (const cells of lastThere.length > 0 ? lastThere : [["(none on record)", "", "", ""]])
          rows.push([node, name, String(expected), String(present), ...cells, ...(stale ? [`(${STALE})`] : [])]);
      }
    },
    lists: () => ({ missing: items, ...gaps.lists() }),
    table: () => ({
      text: tableOrNothing(["NODE", "NAME", "EXPECTED", "PRESENT", "LAST-DEVICE", "SERIAL", "PORT", "LEFT"], rows),
      notes: gaps.notes(rows.length === 0 && "no expected device is missing"),
    }),
  };
}

interface Total {
  readonly name: string;
  devices: number;
  nodes: number;
  missing: number;
  nodesShort: number;
}

export function summaryList(): View {
  const totals = new Map<string, Total>();
  const gaps = new DataGaps();
  const totalOf = (name: string): Total => {
    const total = totals.get(name) ?? { name, devices: 0, nodes: 0, missing: 0, nodesShort: 0 };
    totals.set(name, total);
    return total;
  };
  const sorted = (): Total[] => [...totals.values()].sort((a, b) => compareText(a.name, b.name));
  return {
    add(report) {
      const { counts, unmet } = report;
      gaps.add(report);
      for (const [name, count] of counts) {
        totalOf(name).devices += count;
        totalOf(name).nodes++;
      }
      for (const { name, expected, present } of unmet) {
        totalOf(name).missing += expected - present;
        totalOf(name).nodesShort++;
      }
    },
    lists: () => ({ summary: sorted(), ...gaps.lists() }),
    table: () => ({
      text: tableOrNothing(
        ["NAME", "DEVICES", "NODES", "MISSING", "NODES-SHORT"],
        sorted().map((total) => [total.name, total.devices, total.nodes, total.missing, total.nodesShort].map(String)),
      ),
      notes: gaps.notes(totals.size === 0 && "no named devices found"),
    }),
  };
}

function tableOrNothing(header: readonly string[], rows: readonly (readonly string[])[]): string {
  return rows.length > 0 ? table(header, rows) : "";
}

/** The Nodes whose data is absent, incomplete or stale, so that no view passes them off as having no devices. */
class DataGaps {
  readonly nodesWithoutData: { node: string; reason: string }[] = [];
  readonly #staleNodes: string[] = [];
  readonly #withoutAgent: string[] = [];

  add({ node, gap, stale, hasAgent }: NodeReport): void {
    if (gap) this.nodesWithoutData.push({ node, reason: gap });
    if (stale) this.#staleNodes.push(node);
    if (!hasAgent) this.#withoutAgent.push(node);
  }

  lists(): Record<string, readonly unknown[]> {
    return { staleNodes: this.#staleNodes, nodesWithoutData: this.nodesWithoutData };
  }

  /** For the views that count by labels, which an agent writes even if its device annotation is off or cut short. */
  notes(nothingFound: string | false): string[] {
    const stale = someOf(this.#staleNodes);
    const withoutAgent = someOf(this.#withoutAgent);
    return [
      nothingFound && withoutAgent ? `on the nodes that report, ${nothingFound}` : nothingFound,
      withoutAgent && `warning: no agent has run on these nodes, so their devices are unknown: ${withoutAgent}`,
      stale && `warning: these nodes are unreachable, so their data is stale: ${stale}`,
    ].filter((note): note is string => Boolean(note));
  }
}

const MAX_HOLDERS_SHOWN = 3;

/** For JSON and YAML. A device that is not offered has neither field. */
function allocationFields(offers: readonly ReportedDevice[]): object {
  if (offers.length === 0) return {};
  return {
    offers: offers.map(({ name, shares, held, free, problem }) => ({ name, shares, held, free, problem })),
    holders: offers.flatMap(({ name, holders }) =>
      holders.map(({ namespace, pod, container }) => ({ namespace, pod, container, offer: name })),
    ),
  };
}

/** Empty for a device that is not offered. */
export function heldByText(offers: readonly ReportedDevice[]): string {
  if (offers.length === 0) return "";
  const pods = holdingPods(offers);
  const more = pods.length > MAX_HOLDERS_SHOWN ? ` and ${pods.length - MAX_HOLDERS_SHOWN} more` : "";
  if (pods.length > 0) return pods.slice(0, MAX_HOLDERS_SHOWN).join() + more;
  // The annotation's size cap leaves out holders first.
  if (offers.some(({ held }) => held > 0)) return "(held)";
  return offers.some(({ free }) => free > 0) ? "(free)" : "(unusable)";
}

export function holdingPods(offers: readonly ReportedDevice[]): string[] {
  return sortedUnique(offers.flatMap(({ holders }) => holders.map(({ namespace, pod }) => `${namespace}/${pod}`)));
}
