import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { AGENT_RULES, connectApi, type Rule } from "./api.ts";
import { AUDIT_POLICY, type AuditEntry, COMPONENT_GROUP, readAudit } from "./audit.ts";
import { createAuthority } from "./certificates.ts";
import { apiServerFlags, CONTROLLERS, clientComponentFlags, etcdFlags, SERVICE_IP } from "./components.ts";
import { type Daemon, startDaemon, stateDir } from "./daemon.ts";
import { freePort } from "./ports.ts";
import { run } from "./run.ts";
import { findTool, type Tool, which } from "./tools.ts";

export interface ControlPlaneOptions {
  scheduler?: boolean;
  /** `true` for the usual ones (CONTROLLERS), or a list of names. */
  controllers?: boolean | string[];
  /** For every component, such as `DRAExtendedResource=true`. */
  featureGates?: string;
  /** Further flags for kube-apiserver. */
  apiServerFlags?: string[];
}

export type ControlPlane = Awaited<ReturnType<typeof startControlPlane>>;

/** A real etcd and kube-apiserver on loopback. They end with `stop()`, or else with this process. */
export async function startControlPlane(options: ControlPlaneOptions = {}) {
  const state = stateDir("hwlabel-cluster-");
  const daemons: Daemon[] = [];
  async function launch(tool: Tool, flags: string[]) {
    const gates = options.featureGates && tool !== "etcd" ? [`--feature-gates=${options.featureGates}`] : [];
    const daemon = startDaemon(await findTool(tool), [...flags, ...gates], join(state.path, `${tool}.log`));
    daemons.push(daemon);
    return daemon;
  }
  async function stop() {
    await Promise.all(daemons.map((daemon) => daemon.stop()));
    state.remove();
  }
  try {
    return { ...(await bringUp(state.path, launch, options)), stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

async function bringUp(
  dir: string,
  launch: (tool: Tool, flags: string[]) => Promise<Daemon>,
  options: ControlPlaneOptions,
) {
  // The kubectl that came with the server, if any, is of its version.
  const kubectlPath = which("kubectl", dirname(await findTool("kube-apiserver"))) ?? (await findTool("kubectl"));
  const port = await freePort();
  const url = `https://127.0.0.1:${port}`;
  const etcdUrl = `http://127.0.0.1:${await freePort()}`;
  const authority = await createAuthority();
  const serving = await authority.server(["127.0.0.1", "localhost", SERVICE_IP]);
  const adminToken = randomUUID();
  const save = (name: string, content: string) => {
    writeFileSync(join(dir, name), content);
    return join(dir, name);
  };
  const caFile = save("ca.crt", authority.ca);
  save("server.crt", serving.cert);
  save("server.key", serving.key);
  save("tokens.csv", `${adminToken},admin,admin,system:masters\n`);
  save("audit-policy.json", JSON.stringify(AUDIT_POLICY));

  /** Writes a kubeconfig with these fields as its user, and returns its path. */
  function writeKubeconfig(user: object, server = url) {
    const config = {
      apiVersion: "v1",
      kind: "Config",
      "current-context": "test",
      clusters: [{ name: "test", cluster: { server, "certificate-authority-data": btoa(authority.ca) } }],
      users: [{ name: "test", user }],
      contexts: [{ name: "test", context: { cluster: "test", user: "test" } }],
    };
    return save(`${randomUUID().slice(0, 8)}.kubeconfig`, JSON.stringify(config, null, 2));
  }

  /** A certificate and key as PEM text, and a kubeconfig that holds them. */
  async function clientCertificate(user: string, groups: string[] = [], server = url) {
    const { cert, key } = await authority.client(user, groups);
    const fields = { "client-certificate-data": btoa(cert), "client-key-data": btoa(key) };
    return { user, cert, key, kubeconfig: writeKubeconfig(fields, server) };
  }

  const api = connectApi(url, authority.ca, adminToken);
  const kubeconfig = writeKubeconfig({ token: adminToken });
  const defaultAccount = "/api/v1/namespaces/default/serviceaccounts";
  let apiServer: Daemon;
  let runningSince = 0;

  /** Starts kube-apiserver again, on the same port and with the same data. */
  async function startApi() {
    runningSince = Date.now();
    const flags = [...apiServerFlags(dir, port, etcdUrl), ...(options.apiServerFlags ?? [])];
    apiServer = await launch("kube-apiserver", flags);
    await apiServer.ready(
      async () => (await api.request("GET", "/readyz")) && api.request("GET", "/api/v1/namespaces/default"),
    );
  }

  async function launchClient(tool: Tool, flags: string[] = []) {
    const identity = await clientCertificate(`system:${tool}`, ["system:masters", COMPONENT_GROUP]);
    return launch(tool, [...clientComponentFlags(identity.kubeconfig), ...flags]);
  }

  const etcd = await launch("etcd", etcdFlags(dir, etcdUrl, `http://127.0.0.1:${await freePort()}`));
  await etcd.ready(async () => (await fetch(`${etcdUrl}/health`)).ok);
  await startApi();
  if (options.scheduler) await launchClient("kube-scheduler");
  if (options.controllers) {
    const names = options.controllers === true ? CONTROLLERS : ["serviceaccount-controller", ...options.controllers];
    const manager = await launchClient("kube-controller-manager", [
      `--controllers=${names}`,
      `--root-ca-file=${caFile}`,
    ]);
    await manager.ready(() => api.request("GET", `${defaultAccount}/default`));
  } else {
    // No pod is admitted without it.
    await api.request("POST", defaultAccount, { metadata: { name: "default" } });
  }

  /** Every request so far, or one user's. */
  async function audit(user?: string): Promise<AuditEntry[]> {
    const entries = await readAudit(join(dir, "audit.log"), () => runningSince);
    return entries.filter((entry) => user === undefined || entry.user === user);
  }

  return {
    ...api,
    /** Holds each component's log, until `stop()`. */
    dir,
    url,
    port,
    etcdUrl,
    ca: authority.ca,
    caFile,
    /** The server's own certificate and key, for a proxy that ends TLS. */
    serving,
    /** The admin's. */
    kubeconfig,
    adminToken,
    kubectlPath,
    writeKubeconfig,
    clientCertificate,
    audit,
    startApi,

    async stopApi(signal: NodeJS.Signals = "SIGTERM") {
      await apiServer.stop(signal);
      runningSince = Number.POSITIVE_INFINITY;
    },

    /** Runs kubectl as the admin. Resolves with its standard output, or rejects with its standard error. */
    kubectl: (args: string[], stdin?: string) =>
      run(kubectlPath, [`--kubeconfig=${kubeconfig}`, `--cache-dir=${dir}/kubectl`, ...args], { stdin }),

    /** A new ServiceAccount in the namespace `default`, with cluster-wide rules. */
    async serviceAccount(name: string, rules: Rule[] = AGENT_RULES, server = url) {
      const user = `system:serviceaccount:default:${name}`;
      await api.request("POST", defaultAccount, { metadata: { name } });
      await api.grant(user, rules);
      const { status } = await api.request("POST", `${defaultAccount}/${name}/token`, {
        spec: { expirationSeconds: 86_400 },
      });
      const token: string = status.token;
      return { user, token, kubeconfig: writeKubeconfig({ token }, server) };
    },
  };
}
