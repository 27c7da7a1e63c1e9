import { readFile } from "node:fs/promises";
import { dirname } from "node:path";
import type { Plugin } from "esbuild";

const unused = (...names: string[]): string =>
  names.map((name) => `export function ${name}() { throw new Error("${name} is not part of this build"); }`).join("\n");
const declining = (name: string): string => `export class ${name} { isAuthProvider() { return false; } }`;

/** What KubeConfig imports for methods that hwlabel never calls: the generated API alone is most of the package. */
const NEVER_NEEDED = new Map([
  ["./gen/index.js", unused("createConfiguration", "ServerConfiguration")],
  ["node-fetch", unused("Headers")],
  ["js-yaml", "export default {};"],
]);

/** What only a kubeconfig with an auth-provider or a proxy needs. */
const SELDOM_NEEDED = new Map([
  ["./azure_auth.js", declining("AzureAuth")],
  ["./gcp_auth.js", declining("GoogleCloudPlatformAuth")],
  ["./oidc_auth.js", declining("OpenIDConnectAuth")],
  ["socks-proxy-agent", unused("SocksProxyAgent")],
  ["hpagent", unused("HttpProxyAgent", "HttpsProxyAgent")],
]);

/** Bundles client-node's KubeConfig twice: lean for agent/kube/credentials.ts, and with every provider for the rest. */
export const trimClientNode: Plugin = {
  name: "trim-client-node",
  setup(build) {
    build.onResolve(
      { filter: /^@kubernetes\/client-node\/dist\/config\.js$/ },
      async ({ path, importer, resolveDir, kind }) => {
        if (!/[\\/]credentials\.ts$/.test(importer)) return undefined;
        return { path: (await build.resolve(path, { resolveDir, kind })).path, suffix: "?lean" };
      },
    );
    build.onLoad({ filter: /client-node[\\/]dist[\\/]config\.js$/ }, async ({ path, suffix }) => ({
      contents: await readFile(path),
      resolveDir: dirname(path),
      pluginData: suffix ? new Map([...NEVER_NEEDED, ...SELDOM_NEEDED]) : NEVER_NEEDED,
    }));
    build.onResolve({ filter: /./ }, ({ path, pluginData }) =>
      pluginData instanceof Map && pluginData.has(path)
        ? { path, namespace: "stub", pluginData: pluginData.get(path) }
        : undefined,
    );
    build.onLoad({ filter: /./, namespace: "stub" }, ({ pluginData }) => ({ contents: pluginData }));
  },
};
