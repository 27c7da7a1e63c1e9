import { growHeapSlowly } from "../../core/daemon/memory.ts";
import { connectToCluster } from "../../core/kube/client.ts";
import type { ClusterChoice } from "../../core/kube/kubeconfig/cluster-access.ts";
import { Failure } from "../../core/text/errors.ts";
import type { Host } from "../host.ts";
import { structured, structuredLists } from "../printing/structured.ts";
import { readStatusInput, type StatusScope } from "./read.ts";
import { statusReport } from "./report.ts";
import { statusText } from "./text.ts";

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
