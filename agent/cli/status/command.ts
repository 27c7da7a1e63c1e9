import { growHeapSlowly } from "../../core/daemon/memory.ts";
import { groupBy } from "../../core/inventory/fold.ts";
import { connectToCluster } from "../../core/kube/client.ts";
import type { ClusterChoice } from "../../core/kube/kubeconfig/cluster-access.ts";
import { Failure } from "../../core/text/errors.ts";
import { printable, table } from "../../core/text/printable.ts";
import type { Host } from "../host.ts";
import { structured, structuredLists } from "../printing/structured.ts";
import type { Problem } from "./problem.ts";
import { readStatusInput, type StatusScope } from "./read.ts";
import { type NameTotals, type StatusReport, statusReport } from "./report.ts";

interface StatusFlags extends ClusterChoice, StatusScope {
  readonly output: string;
}

export async function status(flags: StatusFlags, host: Host): Promise<void> {
  const client = await connectToCluster(flags, host.env);
  growHeapSlowly(100);
  const input = await readStatusInput(client, flags).finally(() => client.close());
  const report = statusReport(input);
  const { nodes, ...lists } = { ...report, problems: report.problems.map(({ foldKey, ...problem }) => problem) };
  if (flags.output === "table") host.print(statusText(report));
  else if (flags.output === "json") host.print(structured({ nodes, ...lists }, "json"));
  // The YAML library takes far too much memory for thousands of problems at once.
  else for (const part of [structured({ nodes }, "yaml"), ...structuredLists(lists, "yaml")]) host.print(part);
  const count = report.problems.length;
  if (count > 0) throw new Failure(`found ${count} problem${count === 1 ? "" : "s"}`);
}

// These keep the report to one screen, however large the cluster is.
const MAX_NAMES = 10;
const MAX_PROBLEM_LINES = 8;
const MAX_SUBJECTS = 3;

export function statusText({ nodes, names, notes, problems }: StatusReport): string {
  const lines = (...texts: readonly string[]): string => texts.map((text) => `${printable(text)}\n`).join("");
  const verdict = notes.length > 0 ? "No problems found in what could be checked." : "No problems found.";
  const sections = [
    problems.some(({ kind, name }) => kind === "unreadable" && name === "nodes") ? "" : lines(nodesLine(nodes)),
    namesTable(names),
    lines(...notes.map((note) => `Note: ${note}`)),
    problems.length > 0 ? lines("Problems:", ...problemLines(problems)) : lines(verdict),
  ];
  return sections.filter(Boolean).join("\n");
}

function nodesLine({ total, expected, reporting }: StatusReport["nodes"]): string {
  const others = total > expected ? ` (${total - expected} more should have no agent)` : "";
  return `Nodes reporting: ${reporting} of ${expected}${others}`;
}

function namesTable(names: readonly NameTotals[]): string {
  if (names.length === 0) return "";
  const rank = ({ missing, offered }: NameTotals): number => (missing > 0 ? 2 : 0) + (offered === undefined ? 0 : 1);
  const shown = new Set(names.toSorted((a, b) => rank(b) - rank(a)).slice(0, MAX_NAMES));
  const rows = names
    .filter((total) => shown.has(total))
    .map(({ name, devices, nodes, missing, offered, held }) =>
      [name, devices, nodes, missing, offered ?? "", held ?? ""].map(String),
    );
  const more = names.length > MAX_NAMES ? `And ${names.length - MAX_NAMES} more; -o yaml lists them all.\n` : "";
  return table(["NAME", "DEVICES", "NODES", "MISSING", "OFFERED", "HELD"], rows) + more;
}

/** One line for each group of like problems, and its remedy. Every kind gets a line before any kind gets a second. */
function problemLines(problems: readonly Problem[]): string[] {
  const kinds = [...groupBy(problems, ({ kind }) => kind).values()].map((ofKind) => [
    ...groupBy(ofKind, ({ foldKey = "" }) => foldKey).values(),
  ]);
  const inTurns = kinds.flatMap((groups) => groups.map((group, turn) => ({ group, turn })));
  inTurns.sort((a, b) => a.turn - b.turn);
  const shown = new Set(inTurns.slice(0, Math.max(MAX_PROBLEM_LINES, kinds.length)).map(({ group }) => group));
  const hidden = problems.length - [...shown].reduce((sum, group) => sum + group.length, 0);
  return [
    ...kinds.flat().flatMap((group) => (shown.has(group) ? groupLines(group) : [])),
    ...(hidden > 0 ? [`And ${hidden} more; -o yaml lists them all.`] : []),
  ];
}

function groupLines([first, ...rest]: readonly Problem[]): string[] {
  if (!first) return [];
  const others = [...new Set(rest.map(subjectOf))].filter((subject) => subject !== subjectOf(first));
  const more = others.length > MAX_SUBJECTS ? ` and ${others.length - MAX_SUBJECTS} more` : "";
  const likewise = others.length > 0 ? ` Likewise ${others.slice(0, MAX_SUBJECTS).join(", ")}${more}.` : "";
  const count = rest.length > 0 ? ` (${rest.length + 1})` : "";
  return [`- ${first.kind}${count}: ${first.message}${likewise}`, `  ${first.remedy}`];
}

function subjectOf({ kind, node, namespace, pod, name = "" }: Problem): string {
  return pod && !(kind === "not-ready" && node) ? `${namespace}/${pod}` : (node ?? name);
}
