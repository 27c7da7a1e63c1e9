import { existsSync, readFileSync } from "node:fs";
import { delimiter, dirname, join, resolve } from "node:path";
import { didYouMean } from "../../text/compare.ts";
import { Failure, UsageError } from "../../text/errors.ts";
import { printable } from "../../text/printable.ts";
import { asList, asMap, asText, type Env, type KubeconfigMap, loginOf } from "./fields.ts";

export interface ClusterChoice {
  readonly kubeconfig?: string;
  readonly context?: string;
}

/** One context of a kubeconfig, in that file's field names, with every path absolute. */
export interface ClusterAccess {
  readonly cluster: KubeconfigMap & { readonly server: string };
  readonly user: KubeconfigMap;
  /** A name and password that were written into the server's URL. `server` is without them, as messages show it. */
  readonly login?: readonly [string, string];
  /** Where the user is written, if in a file. */
  readonly userEntry?: { readonly file: string; readonly name: string };
  readonly namespace: string;
  /** For proxies, trusted certificates and credential plugins. */
  readonly env: Env;
}

const SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";

/**
 * Looks where kubectl does, but never falls back to localhost:8080. client-node's loader would drop tokenFile, as-groups
 * and extensions, and refuse two files that share a name.
 */
export async function findClusterAccess(choice: ClusterChoice, env: Env): Promise<ClusterAccess> {
  const files = kubeconfigFiles(choice, env);
  if (files.length > 0) {
    const { readKubeconfig } = await import("./file.ts");
    const configs = files.map((file) => ({ file, content: readKubeconfig(file) }));
    return { ...selectContext(configs, choice.context), env };
  }
  if (choice.context === undefined && env.KUBERNETES_SERVICE_HOST && existsSync(`${SERVICE_ACCOUNT}/token`)) {
    return { ...inCluster(env.KUBERNETES_SERVICE_HOST, env.KUBERNETES_SERVICE_PORT || "443"), env };
  }
  throw new Failure("no cluster credentials: pass --kubeconfig, set KUBECONFIG, or run in a pod with a ServiceAccount");
}

function kubeconfigFiles(choice: ClusterChoice, env: Env): string[] {
  if (choice.kubeconfig) return [choice.kubeconfig];
  const listed = (env.KUBECONFIG ?? "").split(delimiter).filter(Boolean);
  if (listed.length > 0) return listed.some(existsSync) ? listed.filter(existsSync) : listed;
  const home = env.HOME ?? env.USERPROFILE;
  return home ? [join(home, ".kube", "config")].filter(existsSync) : [];
}

function inCluster(host: string, port: string): Omit<ClusterAccess, "env"> {
  const namespaceFile = `${SERVICE_ACCOUNT}/namespace`;
  return {
    cluster: {
      server: `https://${host.includes(":") ? `[${host}]` : host}:${port}`,
      "certificate-authority": `${SERVICE_ACCOUNT}/ca.crt`,
    },
    user: { tokenFile: `${SERVICE_ACCOUNT}/token` },
    namespace: existsSync(namespaceFile) ? readFileSync(namespaceFile, "utf8").trim() : "default",
  };
}

interface Kubeconfig {
  readonly file: string;
  readonly content: KubeconfigMap;
}

interface Entry {
  readonly file: string;
  readonly name: string;
  readonly fields: KubeconfigMap;
}

function selectContext(configs: readonly Kubeconfig[], chosen: string | undefined): Omit<ClusterAccess, "env"> {
  const where = `the kubeconfig ${configs.map(({ file }) => file).join(", ")}`;
  const name = chosen || configs.map(({ content }) => asText(content["current-context"])).find(Boolean);
  if (!name) throw new UsageError(`${where} has no current-context; pass --context`);

  const all = (kind: string): Entry[] => configs.flatMap((config) => entriesOf(config, kind));
  const find = (kind: string, wanted: string): Entry => {
    const entries = all(kind);
    const found = entries.find((entry) => entry.name === wanted);
    if (found) return { ...found, fields: withAbsolutePaths(found.fields, dirname(found.file)) };
    const names = entries.map((entry) => entry.name);
    throw new UsageError(`${where} has no ${kind} "${printable(wanted)}"${didYouMean(wanted, names)}`);
  };
  const context = find("context", name).fields;
  const cluster = find("cluster", asText(context.cluster) ?? "");
  const address = asText(cluster.fields.server) ?? "";
  // kubectl takes a bare host and port for plain HTTP.
  const server = address.includes("://") ? address : `http://${address}`;
  if (!/^https?:/i.test(server) || !URL.canParse(server)) {
    throw new UsageError(`${where}: the cluster "${cluster.name}" needs a server such as https://host:6443`);
  }
  const userName = asText(context.user);
  // Plain HTTP, as from `kubectl proxy`, needs no credentials, so it works with a user that has been deleted.
  const needless = /^http:/i.test(server) && !all("user").some((entry) => entry.name === userName);
  const user = userName === undefined || needless ? undefined : find("user", userName);
  const url = new URL(server);
  return {
    cluster: { ...cluster.fields, server: url.username ? url.origin + url.pathname : server },
    login: url.username ? loginOf(url) : undefined,
    user: user?.fields ?? {},
    userEntry: user && { file: user.file, name: user.name },
    namespace: asText(context.namespace) ?? "default",
  };
}

function entriesOf({ file, content }: Kubeconfig, kind: string): Entry[] {
  const entries = asList(content[`${kind}s`]).map(asMap);
  return entries.map((entry) => ({ file, name: asText(entry.name) ?? "", fields: asMap(entry[kind]) }));
}

function withAbsolutePaths(fields: KubeconfigMap, folder: string): KubeconfigMap {
  const absolute = { ...fields };
  for (const key of ["certificate-authority", "client-certificate", "client-key", "tokenFile"]) {
    const path = asText(fields[key]);
    if (path) absolute[key] = resolve(folder, path);
  }
  const exec = asMap(fields.exec);
  const command = asText(exec.command);
  if (command?.includes("/")) absolute.exec = { ...exec, command: resolve(folder, command) };
  return absolute;
}
