import type { ApiClient } from "./client.ts";

/** Events about a Node live in `default`. `kubectl describe node` finds them by the Node's name given as its UID, as the kubelet writes them. */
export async function recordNodeEvent(client: ApiClient, node: string, reason: string, message: string): Promise<void> {
  const time = new Date().toISOString();
  await client.request("POST", "/api/v1/namespaces/default/events", {
    body: {
      metadata: { generateName: `${node.slice(0, 50).replace(/[.-]+$/, "")}-` },
      involvedObject: { apiVersion: "v1", kind: "Node", name: node, uid: node },
      source: { component: "hwlabel", host: node },
      type: "Normal",
      reason,
      message,
      firstTimestamp: time,
      lastTimestamp: time,
      count: 1,
    },
  });
}
