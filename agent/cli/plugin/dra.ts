import type { Settings } from "../../core/config/settings.ts";
import type { ApiClient } from "../../core/kube/client.ts";
import { UsageError } from "../../core/text/errors.ts";
import { DraOutput, type DraParts } from "../../plugin/dra/output.ts";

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
