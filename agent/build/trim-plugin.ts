import { readFile } from "node:fs/promises";
import { dirname } from "node:path";
import type { Plugin } from "esbuild";

const REFUSE = '{ throw new Error("not part of this build"); }';
const unused = (...names: string[]): string => names.map((name) => `export function ${name}() ${REFUSE}`).join("\n");
const declining = (name: string): string => `export class ${name} { isAuthProvider() { return false; } }`;
const UNUSED_MODULE = `module.exports = function () ${REFUSE};`;

/** What KubeConfig imports for methods that hwlabel never calls: the generated API alone is most of the package. */
const CLIENT_NEVER = new Map([
  ["./gen/index.js", unused("createConfiguration", "ServerConfiguration")],
  ["node-fetch", unused("Headers")],
  ["js-yaml", "export default {};"],
]);

/** What only a kubeconfig with an auth-provider or a proxy needs. */
const CLIENT_SELDOM = new Map([
  ["./azure_auth.js", declining("AzureAuth")],
  ["./gcp_auth.js", declining("GoogleCloudPlatformAuth")],
  ["./oidc_auth.js", declining("OpenIDConnectAuth")],
  ["socks-proxy-agent", unused("SocksProxyAgent")],
  ["hpagent", unused("HttpProxyAgent", "HttpsProxyAgent")],
]);

/** pino's worker threads and file writers; the logger is given a stream of its own. */
const PINO_NEVER = /^(\.\/(lib\/)?transport|\.\/lib\/multistream|sonic-boom|worker_threads)$/;

/**
 * Leaves out the parts of libraries that the agent would load and never use. KubeConfig is bundled twice: lean for
 * agent/kube/credentials.ts, and with every provider for agent/kube/every-provider.ts.
 */
export const trimLibraries: Plugin = {
  name: "trim-libraries",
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
      pluginData: suffix ? new Map([...CLIENT_NEVER, ...CLIENT_SELDOM]) : CLIENT_NEVER,
    }));
    build.onResolve({ filter: /./ }, ({ path, importer, pluginData }) => {
      const inPino = /node_modules[\\/]pino[\\/]/.test(importer) && PINO_NEVER.test(path);
      const stub = inPino ? UNUSED_MODULE : pluginData instanceof Map && pluginData.get(path);
      return stub ? { path, namespace: "stub", pluginData: stub } : undefined;
    });
    build.onLoad({ filter: /./, namespace: "stub" }, ({ pluginData }) => ({ contents: pluginData }));
  },
};
