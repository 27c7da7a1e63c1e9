import { hostname } from "node:os";
import type { Config, Sources } from "../../config/config.ts";
import { DraOutput, type DraParts } from "../../daemon/kubelet/dra/output.ts";
import { connectToCluster, NODE_RATE } from "../../kube/client.ts";
import { UsageError } from "../../text/errors.ts";

const MAX_DRIVER_NAME = 63;

/** Loaded only for `--api dra`, since the device plugin needs no API server. */
export async function draOutput(
  parts: Omit<DraParts, "client" | "node">,
  { settings }: Config,
  sources: Sources,
): Promise<DraOutput> {
  if (settings.prefix.length > MAX_DRIVER_NAME)
    throw new UsageError(
      `prefix: with --api dra it names the driver, so it may have at most ${MAX_DRIVER_NAME} characters`,
    );
  return new DraOutput({
    ...parts,
    client: await connectToCluster(sources.flags, sources.env, NODE_RATE),
    node: settings.nodeName ?? hostname().toLowerCase(),
  });
}
