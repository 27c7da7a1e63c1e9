import { departureItem } from "../../core/inventory/annotation.ts";
import { fingerprint } from "../../core/inventory/entry.ts";
import { type NodeReport, offersOf } from "../../core/inventory/node-report.ts";
import { compareText } from "../../core/text/compare.ts";
import { table } from "../../core/text/printable.ts";
import { type DeviceTitles, idText } from "../printing/device-text.ts";
import { DataGaps } from "./data-gaps.ts";
import { allocationFields, heldByText } from "./holders.ts";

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
