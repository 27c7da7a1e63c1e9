import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { get } from "node:https";
import { createInterface } from "node:readline";
import type { ControlPlane } from "./control-plane.ts";

export interface LabelState {
  labels: Record<string, string>;
  /** When this process heard of it, by `performance.now()`. */
  at: number;
}

/** Records a Node's labels now and after every later change to the Node, so that none can pass unseen. */
export async function recordLabels(cluster: ControlPlane, name: string) {
  const { metadata } = await cluster.node(name);
  const states: LabelState[] = [{ labels: metadata.labels ?? {}, at: performance.now() }];
  const query = `watch=1&fieldSelector=metadata.name=${name}&resourceVersion=${metadata.resourceVersion}`;
  const headers = { authorization: `Bearer ${cluster.adminToken}` };
  const request = get(`${cluster.url}/api/v1/nodes?${query}`, { ca: cluster.ca, headers, agent: false });
  const [reply] = (await once(request, "response")) as [IncomingMessage];
  let broken = reply.statusCode === 200 ? undefined : `status ${reply.statusCode}`;
  const onEnd = () => {
    broken ??= "it ended";
  };
  request.on("error", onEnd);
  createInterface({ input: reply })
    .on("line", (line) => {
      const at = performance.now();
      const { type, object } = JSON.parse(line);
      if (type === "ERROR") broken = object.message;
      else states.push({ labels: object.metadata.labels ?? {}, at });
    })
    .on("error", onEnd)
    .on("close", onEnd);

  function history() {
    if (broken) throw new Error(`the watch of Node ${name} is incomplete: ${broken}`);
    return states;
  }

  return {
    history,
    /** The values that a label has had, without repeats; `undefined` where it was absent. */
    valuesOf: (key: string) =>
      history()
        .map(({ labels }): string | undefined => labels[key])
        .filter((value, index, all) => index === 0 || value !== all[index - 1]),
    stop: () => request.destroy(),
  };
}
