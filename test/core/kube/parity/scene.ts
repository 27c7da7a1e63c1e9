import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { stringify } from "yaml";
import { createAuthority } from "../../../support/control-plane/certificates.ts";
import { scratchDir } from "../../../support/scratch.ts";
import { type Caller, type ServerOptions, startApiServer } from "./api-server.ts";
import { startHttpProxy, startSocksProxy } from "./proxies.ts";

/** It leads to this machine as 127.0.0.1 does, but is not exempt from proxies, and needs no name server. */
export const NOT_LOOPBACK = "0.0.0.0";

export const root = await createAuthority();
export const intermediate = await createAuthority(root.signer);
export const serving = await root.server(["127.0.0.1", "::1", "localhost", NOT_LOOPBACK]);

/** What differs from a cluster with the root as its CA, and a user with the token `secret`. */
export interface Setup {
  cluster?: object;
  /** In place of the token. */
  user?: object;
  context?: object;
  env?: Record<string, string>;
  args?: string[];
  /** Gives the file's content, from the kubeconfig as YAML. */
  save?: (yaml: string) => string | Uint8Array;
}

export type Scene = ReturnType<typeof createScene>;

/** A home folder and servers for one client. */
export function createScene() {
  const home = scratchDir();
  const proxied = new Set<string>();
  let api: { port: number; callers: Caller[] } | undefined;

  /** Writes a file beside the kubeconfig, and gives its path. */
  function file(name: string, content: string | Uint8Array) {
    const path = join(home, ".kube", name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content, { mode: 0o700 });
    return path;
  }

  /** Starts the API server unless it runs, and gives its port. */
  async function serve(options: ServerOptions = {}) {
    api ??= await startApiServer({ ...options, tls: { ...serving, ...options.tls } });
    return api.port;
  }

  /** Starts a proxy to the API server, and gives its host and port. */
  async function proxy(kind: "http" | "https" | "socks5", login?: string) {
    const options = { to: await serve(), note: (host: string) => proxied.add(host), login };
    if (kind === "socks5") return `127.0.0.1:${await startSocksProxy(options)}`;
    return `127.0.0.1:${await startHttpProxy(options, kind === "https" ? serving : undefined)}`;
  }

  async function writeKubeconfig({ cluster, user = { token: "secret" }, context, save = (yaml) => yaml }: Setup) {
    const usual = { server: `https://127.0.0.1:${await serve()}`, "certificate-authority-data": btoa(root.ca) };
    const config = {
      apiVersion: "v1",
      kind: "Config",
      "current-context": "test",
      clusters: [{ name: "test", cluster: { ...usual, ...cluster } }],
      users: [{ name: "test", user }],
      contexts: [{ name: "test", context: { cluster: "test", user: "test", ...context } }],
    };
    return file("config", save(stringify(config, { lineWidth: 0 })));
  }

  return { home, file, serve, proxy, proxied, writeKubeconfig, callers: () => api?.callers ?? [] };
}
