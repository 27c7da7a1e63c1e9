import { onTestFinished } from "vitest";
import { connectToCluster, type Limits } from "../../../agent/core/kube/client.ts";

/** A client that is closed when the running test ends. */
export async function connect(kubeconfig: string, limits?: Partial<Limits>) {
  const client = await connectToCluster({ kubeconfig }, { PATH: process.env.PATH }, limits);
  onTestFinished(() => client.close());
  return client;
}
