import type { Settings } from "../../config/settings.ts";
import { DraOutput, type DraParts } from "../../daemon/kubelet/dra/output.ts";
import type { ApiClient } from "../../kube/client.ts";
import { UsageError } from "../../text/errors.ts";

const MAX_DRIVER_NAME = 63;

/** Loaded only for `--api dra`, which cannot work without an API server. */
export async function draOutput(
  parts: Omit<DraParts, "client">,
  settings: Settings,
  connect: () => Promise<ApiClient>,
): Promise<DraOutput> {
  if (settings.prefix.length > MAX_DRIVER_NAME)
    throw new UsageError(
      `prefix: with --api dra it names the driver, so it may have at most ${MAX_DRIVER_NAME} characters`,
    );
  return new DraOutput({ ...parts, client: await connect() });
}
