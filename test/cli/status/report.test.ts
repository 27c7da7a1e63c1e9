import { expect, test } from "vitest";
import { statusText } from "../../../agent/cli/status/command.ts";
import { summaryOf } from "../../../agent/cli/status/read.ts";
import { statusReport } from "../../../agent/cli/status/report.ts";
import { clusterOf, HOSTNAME, node, offered, pod, selecting, stick, ZIGBEE } from "../../core/scheduling/objects.ts";
import { pluginNode } from "./objects.ts";

function reportOn(nodes, waiting = []) {
  const cluster = clusterOf(nodes);
  const summaries = new Map(
    nodes.map((each) => [each.metadata.name, summaryOf(each, cluster.nodes.get(each.metadata.name))]),
  );
  const unscheduled = [...clusterOf(waiting).pods.values()].map((pod) => ({ pod }));
  const none = { componentSets: [], componentPods: [], failing: [], forbidden: [] };
  return statusReport({ cluster, summaries, unscheduled, ...none });
}
const times = (length: number, make) => Array.from({ length }, (_, index) => make(index));

test("many names and unlike problems fit one screen, and no kind of problem is hidden", () => {
  const short = (n: number) => node(`n${n}`, { extra: { [`hwlabel/name-${n}.missing`]: "1" } });
  const text = statusText(reportOn(times(100, short), [pod("p", undefined, selecting())]));
  expect(text.split("\n").length).toBeLessThan(36);
  expect(text).toMatch(/^And 90 more; .*^- missing: .*^- pod-waiting: .*^And 93 more; /ms);
});

test("waiting pods past the budget for diagnoses are still reported", () => {
  const pinned = (n: number) => pod(`p${n}`, undefined, selecting(ZIGBEE, { [HOSTNAME]: `n${n}` }));
  const { problems } = reportOn(
    times(2000, (n) => node(`n${n}`)),
    times(51, pinned),
  );
  expect(problems.map(({ message }) => message.replace(/^.*?: /, ""))).toEqual([
    ...Array(50).fill("No node has hwlabel/zigbee."),
    "It needs hwlabel/zigbee, and has no node yet.",
  ]);
});

test("a device that has only just arrived is no problem, and an annotation that was cut short gets a note", () => {
  const attic = pluginNode("attic", [offered(stick("a"), { problem: "settling" })], { report: { omitted: 2 } });
  expect(reportOn([attic])).toMatchObject({ problems: [], notes: [expect.stringContaining("no room")] });
});
