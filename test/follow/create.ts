import { SOURCES } from "../../agent/core/scheduling/cluster/cluster.ts";
import { kindOf } from "../core/scheduling/objects.ts";
import type { ControlPlane } from "../support/control-plane/control-plane.ts";

export function collectionOf(object) {
  const { namespace } = object.metadata;
  const { path } = SOURCES[kindOf(object)];
  return namespace ? path.replace(/\/[^/]+$/, `/namespaces/${namespace}$&`) : path;
}

/** Creates one of test/scheduling/objects.ts on a real API server. */
export async function create(cluster: ControlPlane, object) {
  const path = collectionOf(object);
  const { uid, creationTimestamp, ...metadata } = object.metadata;
  await cluster.request("POST", path, { ...object, metadata });
  const own = `${path}/${metadata.name}`;
  // Admission gives every new Node the not-ready taint.
  if (object.kind === "Node") await cluster.request("PATCH", own, { spec: { taints: object.spec?.taints ?? null } });
  if (object.status?.allocation || object.status?.startTime)
    await cluster.request("PATCH", `${own}/status`, { status: object.status });
}
