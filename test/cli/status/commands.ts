import type { ControlPlane } from "../../support/control-plane/control-plane.ts";
import { runHwlabel } from "../../support/product.ts";

async function asJson({ kubeconfig }: Pick<ControlPlane, "kubeconfig">, ...args: string[]) {
  const { stdout, stderr } = await runHwlabel([...args, "-o", "json"], { env: { KUBECONFIG: kubeconfig } });
  if (!stdout) throw new Error(stderr);
  return JSON.parse(stdout);
}

/** What `status` finds, as "KIND SUBJECT", or as "KIND" for a problem of the whole cluster. */
export async function problemsIn(cluster: Pick<ControlPlane, "kubeconfig">): Promise<string[]> {
  return (await asJson(cluster, "status")).problems.map(({ kind, pod, node, name }) =>
    [kind, pod ?? node ?? name].filter(Boolean).join(" "),
  );
}

/** The main finding of `why`, as "CAUSE: MESSAGE". */
export async function whyOf(cluster: Pick<ControlPlane, "kubeconfig">, pod: string): Promise<string> {
  const [{ cause, message }] = (await asJson(cluster, "why", pod)).findings;
  return `${cause}: ${message}`;
}

/** Who `devices` says holds each offered device, by its serial. */
export async function holdersBySerial(cluster: Pick<ControlPlane, "kubeconfig">) {
  const offered = (await asJson(cluster, "devices")).devices.filter(({ holders }) => holders);
  return Object.fromEntries(offered.map(({ serial, holders }) => [serial, holders.map(({ pod }) => pod).join()]));
}
