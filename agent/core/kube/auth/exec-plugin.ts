import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { isatty } from "node:tty";
import { parseDocument } from "yaml";
import { codeOf, messageOf } from "../../text/errors.ts";
import type { ClusterAccess } from "../kubeconfig/cluster-access.ts";
import type { Credential } from "../kubeconfig/fields.ts";
import { asList, asMap, asText, bearer, type Env, isOn, type KubeconfigMap, pemOf } from "../kubeconfig/fields.ts";

// It may wait for someone to log in with a browser.
const MAX_MINUTES = 10;

/** Runs the user's `exec`. client-node's runner would hide its prompts, keep the terminal from it, and never end it. */
export async function runExecPlugin({ cluster, user, env }: ClusterAccess, signal: AbortSignal): Promise<Credential> {
  const exec = asMap(user.exec);
  const command = asText(exec.command);
  if (!command) throw new Error("the user's exec has no command");
  const interactive = exec.interactiveMode !== "Never" && isatty(0);
  const spec = { interactive, cluster: isOn(exec.provideClusterInfo) ? clusterInfo(cluster) : undefined };
  const variables = asList(exec.env).map(asMap);
  const pluginEnv = {
    ...env,
    ...Object.fromEntries(variables.map(({ name, value }) => [name, asText(value) ?? ""])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ kind: "ExecCredential", apiVersion: exec.apiVersion, spec }),
  };
  let status: KubeconfigMap;
  try {
    if (exec.interactiveMode === "Always" && !interactive) throw new Error("needs a terminal as standard input");
    const args = asList(exec.args).map((arg) => asText(arg) ?? "");
    status = statusIn(await outputOf(command, args, pluginEnv, interactive, signal));
  } catch (error) {
    const cause = codeOf(error) === "ENOENT" ? `is not installed\n${asText(exec.installHint) ?? ""}` : messageOf(error);
    throw new Error(`the exec plugin ${command} ${cause}`);
  }
  const token = asText(status.token);
  const expires = Date.parse(asText(status.expirationTimestamp) ?? "") || Number.POSITIVE_INFINITY;
  return {
    authorization: token && bearer(token),
    cert: asText(status.clientCertificateData),
    key: asText(status.clientKeyData),
    expires,
  };
}

async function outputOf(
  command: string,
  args: readonly string[],
  env: Env,
  interactive: boolean,
  closed: AbortSignal,
): Promise<string> {
  const timeout = AbortSignal.timeout(MAX_MINUTES * 60_000);
  const signal = AbortSignal.any([closed, timeout]);
  const child = spawn(command, args, { env, signal, stdio: [interactive ? "inherit" : "ignore", "pipe", "inherit"] });
  const ended = once(child, "close", { signal }).catch((error: unknown) => {
    if (timeout.aborted) throw new Error(`gave no answer in ${MAX_MINUTES} minutes`);
    throw codeOf(error) === "ENOENT" ? error : new Error(`cannot be run: ${messageOf(error)}`);
  });
  const [[code, killedBy], output] = await Promise.all([ended, text(child.stdout)]);
  if (code !== 0) throw new Error(killedBy ? `was ended by ${killedBy}` : `failed with exit code ${code}`);
  return output;
}

/** No message quotes the output, which may hold a secret. */
function statusIn(output: string): KubeconfigMap {
  const document = parseDocument(output);
  if (document.errors.length > 0) throw new Error("printed something that is not an ExecCredential");
  const status = asMap(asMap(document.toJS()).status);
  if (status.token || (status.clientCertificateData && status.clientKeyData)) return status;
  throw new Error("printed no ExecCredential with a token, or a certificate and its key");
}

/** The `spec.cluster` of an ExecCredential. */
function clusterInfo(cluster: KubeconfigMap): KubeconfigMap {
  const ca = pemOf(cluster, "certificate-authority");
  const extensions = asList(cluster.extensions).map(asMap);
  return {
    server: cluster.server,
    "tls-server-name": asText(cluster["tls-server-name"]),
    "insecure-skip-tls-verify": isOn(cluster["insecure-skip-tls-verify"]) || undefined,
    "certificate-authority-data": ca && Buffer.from(ca).toString("base64"),
    "proxy-url": asText(cluster["proxy-url"]),
    "disable-compression": isOn(cluster["disable-compression"]) || undefined,
    config: extensions.find(({ name }) => name === "client.authentication.k8s.io/exec")?.extension ?? null,
  };
}
