import { existsSync, readFileSync } from "node:fs";
import { delimiter, dirname, join, resolve } from "node:path";
import { decodeText } from "../text/decode.ts";
import { codeOf, Failure, messageOf, UsageError } from "../text/errors.ts";
import { didYouMean } from "../text/nearest.ts";

export interface ClusterChoice {
  readonly kubeconfig?: string;
  readonly context?: string;
}

type Fields = Record<string, unknown>;

/** One context of a kubeconfig, in that file's field names, with every path absolute. */
export interface ClusterAccess {
  readonly cluster: Fields & { readonly server: string };
  readonly user: Fields;
  readonly namespace: string;
}

type Env = Readonly<Record<string, string | undefined>>;

const SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";

/** Looks where kubectl does, but never falls back to localhost:8080 as kubectl and client-node's default loader do. */
export async function findClusterAccess(choice: ClusterChoice, env: Env): Promise<ClusterAccess> {
  const files = kubeconfigFiles(choice, env);
  if (files.length > 0) return selectContext(await Promise.all(files.map(readKubeconfig)), choice.context);
  if (choice.context === undefined && env.KUBERNETES_SERVICE_HOST && existsSync(`${SERVICE_ACCOUNT}/token`)) {
    return inCluster(env.KUBERNETES_SERVICE_HOST, env.KUBERNETES_SERVICE_PORT ?? "443");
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

function inCluster(host: string, port: string): ClusterAccess {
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
  readonly content: Fields;
}

async function readKubeconfig(file: string): Promise<Kubeconfig> {
  const { parseKubeconfig } = await import("./kubeconfig-text.ts");
  let content: unknown;
  try {
    content = parseKubeconfig(file, decodeText(readFileSync(file))) ?? {};
  } catch (error) {
    const cause = codeOf(error) === "ENOENT" ? "no such file" : messageOf(error).replace(`${file}:`, "line ");
    throw new UsageError(`cannot read the kubeconfig ${file}: ${cause}; check --kubeconfig and KUBECONFIG`);
  }
  if (!isFields(content)) throw new UsageError(`${file} is not a kubeconfig: expected clusters, users and contexts`);
  return { file, content };
}

function selectContext(configs: readonly Kubeconfig[], chosen: string | undefined): ClusterAccess {
  const where = `the kubeconfig ${configs.map(({ file }) => file).join(", ")}`;
  const name = chosen ?? configs.map(({ content }) => content["current-context"]).find(Boolean);
  if (!name) throw new UsageError(`${where} has no current-context; pass --context`);

  const find = (kind: string, wanted: unknown): Fields => {
    const entries = configs.flatMap((config) => entriesOf(config, kind));
    const found = entries.find((entry) => entry.name === String(wanted));
    if (found) return found.fields;
    const names = entries.map((entry) => entry.name);
    throw new UsageError(`${where} has no ${kind} "${wanted}"${didYouMean(String(wanted), names)}`);
  };
  const context = find("context", name);
  const { server, ...cluster } = find("cluster", context.cluster);
  if (typeof server !== "string" || !/^https?:\/\//.test(server) || !URL.canParse(server)) {
    throw new UsageError(`${where}: the cluster "${context.cluster}" needs a server such as https://host:6443`);
  }
  return {
    cluster: { ...cluster, server },
    user: context.user ? find("user", context.user) : {},
    namespace: typeof context.namespace === "string" && context.namespace ? context.namespace : "default",
  };
}

function entriesOf({ file, content }: Kubeconfig, kind: string): { name: string; fields: Fields }[] {
  const list = content[`${kind}s`];
  return (Array.isArray(list) ? list : []).filter(isFields).map((entry) => {
    const fields = entry[kind];
    return { name: String(entry.name), fields: isFields(fields) ? withAbsolutePaths(fields, dirname(file)) : {} };
  });
}

function withAbsolutePaths(fields: Fields, folder: string): Fields {
  const absolute = { ...fields };
  for (const key of ["certificate-authority", "client-certificate", "client-key", "tokenFile"]) {
    const path = fields[key];
    if (typeof path === "string" && path) absolute[key] = resolve(folder, path);
  }
  const { exec } = fields;
  if (isFields(exec) && typeof exec.command === "string" && exec.command.includes("/")) {
    absolute.exec = { ...exec, command: resolve(folder, exec.command) };
  }
  return absolute;
}

export function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
