import { devicesHeldBy } from "../../core/inventory/allocations.ts";
import type { NodeFacts } from "../../core/scheduling/cluster/node-facts.ts";
import type { PodFacts } from "../../core/scheduling/cluster/pod-facts.ts";
import type { Loss } from "../../core/scheduling/loss/loss.ts";
import { type Finding, sentence } from "./finding.ts";
import { remedyFor } from "./plugin-reasons.ts";

/** A loss in the words that `why` and `status` both print. Whether another node could run the pod is not said here. */
export function explainLoss(pod: PodFacts, node: NodeFacts, { state, summary, doubt }: Loss): Finding {
  const held = node.allocations ? devicesHeldBy(node.allocations, pod) : [];
  switch (state) {
    case "left":
      return { cause: "device-left", message: `Its device has left: ${summary}.` };
    case "replaced": {
      const remedy = "Delete the pod, so that its replacement gets the new device.";
      return { cause: "device-replaced", message: `Its device was replaced: ${summary}.`, remedy };
    }
    case "unusable": {
      const problem = held
        .map(({ device }) => device.problem)
        .find((each) => each && doubt?.text.endsWith(each.message));
      return {
        cause: "device-unusable",
        message: sentence(`Its device is unusable: ${summary}`),
        remedy: remedyFor(problem),
      };
    }
    case "doubt":
      return { cause: "not-left", message: `${summary}.`, remedy: doubt?.remedy };
  }
}
