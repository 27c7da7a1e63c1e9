import type { RequestOptions } from "node:https";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import type { ClusterAccess } from "../kubeconfig/cluster-access.ts";
import { asMap } from "../kubeconfig/fields.ts";

/** The auth-providers that kubectl has dropped and client-node still serves, such as `gcp` and `azure`. */
export async function providerAuthorization({ cluster, user }: ClusterAccess): Promise<string> {
  const authProvider = asMap(user["auth-provider"]);
  const config = new KubeConfig();
  config.loadFromClusterAndUser(
    { name: "chosen", server: cluster.server, skipTLSVerify: false },
    { name: "chosen", authProvider },
  );
  const options: RequestOptions = {};
  await config.applyToHTTPSOptions(options);
  const { Authorization } = asMap(options.headers);
  if (typeof Authorization === "string") return Authorization.trim();
  throw new Error(`the auth-provider "${authProvider.name}" gives no token; use an exec plugin`);
}
