// Why a device that is plugged in is not on offer, in the plugin's own words from `hwlabel/allocations`.
import type {
  DeviceHolder,
  DeviceProblem,
  HolderCause,
  ProblemCause,
  ReportedDevice,
} from "../../core/inventory/allocations.ts";
import type { NodeFacts } from "../../core/scheduling/cluster/node-facts.ts";
import type { DeviceMatcher } from "../../core/scheduling/loss/device-matcher.ts";
import { type Finding, sentence } from "./finding.ts";

/** What a pod asks the plugin for. */
export interface PluginRequest {
  /** The resource or the DeviceClass. */
  readonly title: string;
  readonly prefix: string;
  readonly api: "device-plugin" | "dra";
  /** Matches every device of the offered name. */
  readonly byName: DeviceMatcher;
  /** Also applies a claim's selectors. */
  readonly wanted: DeviceMatcher;
}

const ENABLE_CDI =
  "Use a container runtime with CDI (containerd 1.7 needs enable_cdi = true), or set plugin.api=device-plugin.";

const REMEDIES: Partial<Record<ProblemCause, string>> = {
  unmatched: "Correct the rule or the offer, or delete the pods that hold the device.",
  blocked: "Authorize the device on that node, for example in USBGuard.",
  settling: "Wait a few seconds.",
  "no-files": "Check its driver and its offer. `hwlabel scan --config FILE` on that node shows what each offer gives.",
  "missing-with": "Plug in the device that `with` names, or load its driver.",
  "write-failed": "Check that the node's /run and kubelet folder have room, and are writable.",
  conflict: "Delete the pods that still hold it.",
  unconfirmed: "Plug in every device of this name, or delete the pods that hold one.",
  "no-cdi": ENABLE_CDI,
  withheld: "Run the plugin with the chart's own securityContext and hostPID, and read its log.",
};

/** How a problem with a running container is told, by the cause that the plugin gives. */
const HOLDER_PROBLEMS = {
  unguarded: {
    cause: "unguarded",
    state: "could reach another device if its own were unplugged",
    remedy: "Recreate the pod.",
  },
  "no-device-in-container": {
    cause: "no-device-in-container",
    state: "runs without its device",
    remedy: `${ENABLE_CDI} Then recreate the pod.`,
  },
  other: {
    cause: "device-in-doubt",
    state: "has a problem with its device",
    remedy: "Read the log of the plugin's pod on that node.",
  },
} as const;

interface HolderFinding extends Finding {
  readonly cause: (typeof HOLDER_PROBLEMS)[HolderCause]["cause"];
  readonly remedy: string;
  /** The name that the device is offered under. */
  readonly name: string;
  readonly holder: DeviceHolder;
}

/** The running containers on a node of which the plugin says that something is wrong. */
export function holderProblemsOn(node: NodeFacts): HolderFinding[] {
  const findings: HolderFinding[] = [];
  for (const { name, holders } of node.allocations?.devices ?? []) {
    for (const holder of holders) {
      if (!holder.problem) continue;
      const { cause, state, remedy } = HOLDER_PROBLEMS[holder.problem.cause];
      const message = sentence(
        `Its container ${holder.container}, which holds ${name}, ${state}: ${holder.problem.message}`,
      );
      findings.push({ cause, message, remedy, name, holder });
    }
  }
  return findings;
}

/** The devices that are plugged into a node, and that its plugin cannot hand out. */
export function unusableOn(node: NodeFacts): { device: ReportedDevice; message: string; remedy: string }[] {
  return (node.allocations?.devices ?? []).flatMap((device) => {
    const { name, entry, problem } = device;
    if (!problem || problem.cause === "absent") return [];
    const where = entry?.port ? ` at ${entry.port}` : "";
    const message = sentence(`The plugin on ${node.name} cannot offer ${name}: the device${where} ${problem.message}`);
    return [{ device, message, remedy: remedyFor(problem) }];
  });
}

export function remedyFor(problem: DeviceProblem | undefined): string {
  return (problem && REMEDIES[problem.cause]) ?? "Read the log of the plugin's pod on that node.";
}

/** The plugin's reasons on these nodes, for the devices that a pod wants. */
export function explainUnusable(
  nodes: readonly NodeFacts[],
  requests: readonly { wanted?: DeviceMatcher }[],
): Finding[] {
  return nodes.flatMap((node) =>
    unusableOn(node)
      .filter(({ device }) => requests.some(({ wanted }) => wanted && isOneOf(wanted, device)))
      .map(({ message, remedy }): Finding => ({ cause: "not-offered", message, remedy, nodes: [node.name] })),
  );
}

/**
 * For a node whose agent shows the device, but where the scheduler sees none. Empty if the plugin says that it is
 * unplugged: the agent keeps a device's label for a while after it has left.
 */
export function explainNotOffered(node: NodeFacts, request: PluginRequest): Finding[] {
  const { allocations, name: nodeName } = node;
  const { title, prefix, api, byName, wanted } = request;
  if (!allocations) return [];
  const finding = (text: string, remedy: string): Finding[] => [
    { cause: "not-offered", message: `${title} is plugged into ${nodeName}, but ${text}.`, remedy, nodes: [nodeName] },
  ];
  if (allocations.prefix !== prefix)
    return finding(`the plugin there has the prefix ${allocations.prefix}`, "Ask for the device under that prefix.");
  if (!allocations.offers.some((name) => byName.matches({ bus: "", names: [name] })))
    return finding("the plugin there does not offer that name", "Add the name to `offer`.");
  if (allocations.api !== api) {
    return api === "dra"
      ? finding("the plugin there serves no claims", "Set plugin.api=dra, or ask for the device in `limits`.")
      : finding(
          "the plugin there serves it only to claims",
          "Ask for it with a claim, or set plugin.extendedResources=true.",
        );
  }
  const unusable = explainUnusable([node], [request]);
  if (unusable.length > 0) return unusable;

  const present = allocations.devices.filter(({ problem }) => problem?.cause !== "absent");
  if (present.some((device) => isOneOf(wanted, device))) {
    const lacking = api === "dra" ? "no ResourceSlice lists it" : "the kubelet reports none";
    return finding(lacking, "If it was plugged in more than 30 s ago, check that the plugin's pod runs there.");
  }
  const entries = node.devices?.map(({ entry }) => entry).filter(wanted.matches) ?? [];
  const other = present.find(({ entry }) => entries.some(({ bus, port }) => entry?.bus === bus && entry.port === port));
  if (!other) return [];
  return finding(
    `is offered as ${other.name}`,
    `A device is offered only under the first name in \`offer\` that it has. Ask for ${other.name}, or change the order.`,
  );
}

function isOneOf({ matches }: DeviceMatcher, { name, entry }: ReportedDevice): boolean {
  return matches({ bus: "", ...entry, names: [name] });
}
