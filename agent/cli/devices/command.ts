import { keepMemoryLow } from "../../core/daemon/memory.ts";
import type { InventoryEntry } from "../../core/inventory/entry.ts";
import { type NodeReport, offersOf, reportOf } from "../../core/inventory/node-report.ts";
import { hasId, isCalled, mentions } from "../../core/inventory/select.ts";
import { connectToCluster } from "../../core/kube/client.ts";
import type { ClusterChoice } from "../../core/kube/kubeconfig/cluster-access.ts";
import { streamNodes } from "../../core/kube/requests.ts";
import { parseIdPattern } from "../../core/rules/rule.ts";
import { UsageError } from "../../core/text/errors.ts";
import { printable, quoted } from "../../core/text/printable.ts";
import type { Host } from "../host.ts";
import { type DeviceTitles, deviceTitles } from "../printing/device-text.ts";
import { structuredLists } from "../printing/structured.ts";
import { deviceList, heldByText, holdingPods, missingList, summaryList } from "./views.ts";

interface Flags extends ClusterChoice {
  readonly node?: string;
  readonly selector?: string;
  readonly filter?: string;
  readonly name?: string;
  readonly id?: string;
  readonly missing?: boolean;
  readonly summary?: boolean;
  readonly output: string;
}

export async function devices(flags: Flags, host: Host): Promise<void> {
  const titleOf = deviceTitles();
  const filter = reportFilter(flags, titleOf);
  const client = await connectToCluster(flags, host.env);
  // Each page of Nodes is megabytes of garbage, which V8's defaults would let pile up.
  keepMemoryLow();
  const view = flags.missing ? missingList(titleOf) : flags.summary ? summaryList() : deviceList(titleOf);
  for await (const node of streamNodes(client, { name: flags.node, labelSelector: flags.selector }))
    view.add(filter(reportOf(node)));

  if (flags.output !== "table") {
    for (const part of structuredLists(view.lists(), flags.output)) host.print(part);
    return;
  }
  const { text, notes } = view.table();
  host.print(text);
  for (const note of notes) host.tell(note);
}

/** Makes a function that keeps, of a Node's report, only what the flags ask for. */
function reportFilter({ filter, name, id }: Flags, titleOf: DeviceTitles): (report: NodeReport) => NodeReport {
  if (filter === undefined && name === undefined && id === undefined) return (report) => report;
  const pattern = id === undefined ? undefined : parseIdPattern(id);
  if (id !== undefined && !pattern)
    throw new UsageError(`--id: expected vendor:product such as 10c4:ea60, got ${quoted(id)}`);

  return (report) => {
    const fits = (entry: InventoryEntry): boolean =>
      (!pattern || hasId(entry, pattern)) &&
      (name === undefined || (entry.names ?? []).includes(name)) &&
      (filter === undefined ||
        isCalled(entry, filter) ||
        mentions(titleOf(entry), filter) ||
        matchesCell(report, entry, filter));
    const fitsByName = (name: string): boolean => fits({ bus: "", names: [name] });
    const groups = report.groups.filter(({ entry }) => fits(entry));
    const countOf = (name: string): number =>
      groups.reduce((sum, { entry, count }) => sum + (entry.names?.includes(name) ? count : 0), 0);
    const counts = [...report.counts].map(([name, all]) => [name, fitsByName(name) ? all : countOf(name)] as const);
    return {
      ...report,
      groups,
      counts: new Map(counts.filter(([counted, count]) => count > 0 && counted === (name ?? counted))),
      unmet: report.unmet.filter(
        (unmet) => fitsByName(unmet.name) || unmet.departures.some(({ entry }) => fits(entry)),
      ),
    };
  };
}

/** Whether a word is a whole cell of the device's row, or an item in one. */
function matchesCell({ node, offered }: NodeReport, entry: InventoryEntry, word: string): boolean {
  const { bus, serial, names = [], drivers = [], serialPaths = [] } = entry;
  const offers = offersOf(offered, entry);
  const cells = [
    node,
    bus,
    serial ?? "",
    heldByText(offers),
    ...holdingPods(offers),
    ...names,
    ...drivers,
    ...serialPaths,
    names.join(),
    drivers.join(),
    serialPaths.join(),
  ];
  return word !== "" && cells.some((cell) => printable(cell).toLowerCase() === word.toLowerCase());
}
