import { onTestFinished } from "vitest";
import { collectionOf, create } from "../../follow/create.ts";
import type { ControlPlane } from "../../support/control-plane/control-plane.ts";

/** Creates objects with their status, for the length of one test. */
export async function populate(cluster: ControlPlane, ...objects) {
  const createOne = async (object) => {
    const isSet = object.kind === "DaemonSet";
    const collection = isSet ? "/apis/apps/v1/namespaces/default/daemonsets" : collectionOf(object);
    const path = `${collection}/${object.metadata.name}`;
    await (isSet ? cluster.request("POST", collection, object) : create(cluster, object));
    onTestFinished(async () => void (await cluster.tryRequest("DELETE", path)));
    if (object.status && (isSet || object.kind === "Pod"))
      await cluster.request("PATCH", `${path}/status`, { status: object.status });
  };
  await Promise.all(objects.map(createOne));
}
