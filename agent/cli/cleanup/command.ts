import { setTimeout as sleep } from "node:timers/promises";
import { ALLOCATIONS } from "../../core/inventory/allocations.ts";
import { INVENTORY } from "../../core/inventory/annotation.ts";
import { HEALTH } from "../../core/inventory/health.ts";
import { type ApiClient, connectToCluster, METADATA } from "../../core/kube/client.ts";
import type { ClusterChoice } from "../../core/kube/kubeconfig/cluster-access.ts";
import { listNodes } from "../../core/kube/requests.ts";
import type { Metadata, NodePatch, Pod } from "../../core/kube/types.ts";
import { OWNED, parseOwned } from "../../core/labels/ownership.ts";
import { nfdOwnedKeys } from "../../core/nfd/labels.ts";
import { Failure, messageOf, UsageError } from "../../core/text/errors.ts";
import { someOf } from "../../core/text/printable.ts";
import type { Host } from "../host.ts";
import { describePatch } from "../printing/patch-text.ts";

interface Flags extends ClusterChoice {
  readonly node?: string;
  readonly all?: boolean;
  readonly dryRun?: boolean;
}

const ANNOTATIONS = [OWNED, INVENTORY, HEALTH, ALLOCATIONS];
// A running agent repairs its Node well within this.
const REPAIR_MS = 1500;

export async function cleanup(flags: Flags, host: Host): Promise<void> {
  if (!flags.node && !flags.all) throw new UsageError("say what to clean: --node NODE, or --all");
  const client = await connectToCluster(flags, host.env);
  const marked = await markedNodes(client, flags.node);
  if (marked.length === 0) host.tell("nothing to remove");

  const cleaned = new Set<string>();
  const failures: string[] = [];
  for (const node of marked) {
    if (host.signal.aborted) throw new Failure("interrupted; run it again to clean the rest");
    try {
      const patch = removalOf(node);
      if (!flags.dryRun)
        await client.request("PATCH", `/api/v1/nodes/${node.name}`, { accept: METADATA, body: { metadata: patch } });
      host.print(describePatch(node.name, patch));
      cleaned.add(node.name);
    } catch (error) {
      failures.push(`${node.name}: ${messageOf(error)}`);
    }
  }

  if (flags.dryRun) host.tell("dry run: nothing was written");
  const live = await nodesWithAgentPods(client, flags.node);
  // An agent outside any pod shows itself only by what it does.
  if (!flags.dryRun && cleaned.size > 0) {
    await sleep(REPAIR_MS);
    for (const { name } of await markedNodes(client, flags.node)) if (cleaned.has(name)) live.add(name);
  }
  if (live.size > 0) {
    const names = someOf([...live].sort());
    host.tell(`warning: an agent is still running on ${names}, and puts its labels back; uninstall it first`);
  }
  if (failures.length > 0) throw new Failure(failures.join("\n"));
}

async function markedNodes(client: ApiClient, only: string | undefined): Promise<Metadata[]> {
  const marked: Metadata[] = [];
  for await (const { name, labels, annotations = {} } of listNodes(client, only)) {
    if (ANNOTATIONS.some((key) => key in annotations)) marked.push({ name, labels, annotations });
  }
  return marked;
}

function removalOf({ labels = {}, annotations = {} }: Metadata): NodePatch {
  const owned = parseOwned(annotations[OWNED]);
  if (owned.state === "newer")
    throw new Failure(`left as it is, since ${OWNED} is from a newer hwlabel; upgrade this command`);
  if (owned.state === "damaged")
    throw new Failure(`left as it is, since ${OWNED} is damaged; let the agent run once, or remove the labels by hand`);
  const nfdKeys = nfdOwnedKeys(annotations);
  const removing = (keys: readonly string[]): Record<string, null> =>
    Object.fromEntries(keys.map((key) => [key, null]));
  return {
    labels: removing([...owned.labels].filter((key) => Object.hasOwn(labels, key) && !nfdKeys.has(key))),
    annotations: removing(ANNOTATIONS.filter((key) => key in annotations)),
  };
}

async function nodesWithAgentPods(client: ApiClient, only: string | undefined): Promise<Set<string>> {
  const nodes = new Set<string>();
  const query = {
    labelSelector: "app.kubernetes.io/name=hwlabel,app.kubernetes.io/component!=plugin",
    ...(only && { fieldSelector: `spec.nodeName=${only}` }),
  };
  try {
    for await (const { metadata, spec } of client.list<Pod>("/api/v1/pods", { query })) {
      if (spec.nodeName && metadata.ownerReferences?.some(({ kind }) => kind === "DaemonSet")) nodes.add(spec.nodeName);
    }
  } catch {
    // Cleaning needs no right to list pods.
  }
  return nodes;
}
