import { spawn } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseAllDocuments } from "yaml";
import { type ControlPlane, startControlPlane } from "../support/control-plane/control-plane.ts";
import { startHwlabel } from "../support/product.ts";
import { FakeSysfs, unpackSysfs } from "../support/sysfs.ts";
import type { Benchmark, Figure } from "./figure.ts";

export function withCluster(measure: (cluster: ControlPlane, idleSeconds: number) => Promise<Figure[]>): Benchmark {
  return async ({ idleSeconds }) => {
    const cluster = await startControlPlane();
    return measure(cluster, idleSeconds).finally(cluster.stop);
  };
}

/** A Node with the recorded sysfs of a real kernel: 9 USB devices and 8 PCI functions. */
export async function createSubject(cluster: ControlPlane, name: string) {
  const dir = mkdtempSync(join(cluster.dir, "machine-"));
  const sysfs = new FakeSysfs(unpackSysfs("qemu-hubs", dir));
  sysfs.write("kernel", { uevent_seqnum: "1" });
  await cluster.createNode(name);
  const account = await cluster.serviceAccount(name, [
    { apiGroups: [""], resources: ["nodes", "events"], verbs: ["*"] },
  ]);
  writeFileSync(join(dir, "config.yaml"), installedConfig());
  return {
    sysfs,
    account,
    /** As the chart runs it: with its config file and the metrics port. */
    startAgent: (...flags: string[]) =>
      startHwlabel([
        ...["run", `--config=${dir}/config.yaml`, "--listen=127.0.0.1:0", `--node-name=${name}`],
        ...[`--sysfs-root=${sysfs.root}`, `--kubeconfig=${account.kubeconfig}`, ...flags],
      ]),
    startScript(source: string) {
      writeFileSync(join(dir, "script.cjs"), source);
      const env = {
        URL: `${cluster.url}/api/v1/nodes/${name}`,
        CA: cluster.caFile,
        TOKEN: account.token,
        SYSFS: sysfs.root,
      };
      return spawn(process.execPath, [join(dir, "script.cjs")], { env, stdio: ["ignore", "ignore", "inherit"] });
    },
  };
}

function installedConfig(): string {
  const manifests = parseAllDocuments(readFileSync(join(import.meta.dirname, "../../manifests/install.yaml"), "utf8"));
  return manifests.map((document) => document.toJS()).find((object) => object?.kind === "ConfigMap").data[
    "config.yaml"
  ];
}

/** Ends by itself, should the benchmark be killed. */
export const EMPTY_SCRIPT = "setTimeout(() => process.exit(), 2 * 3_600_000);";

/** Defines `send(method, body)` for a baseline script. */
export const SEND = `
  const fs = require("node:fs"), https = require("node:https"), ca = fs.readFileSync(process.env.CA);
  const agent = new https.Agent({ ca, keepAlive: true });
  const headers = { authorization: "Bearer " + process.env.TOKEN, "content-type": "application/merge-patch+json" };
  const send = (method, body) => new Promise((done) => https.request(process.env.URL, { method, agent, headers }, (reply) => {
    let text = "";
    reply.on("data", (chunk) => { text += chunk; }).on("end", () => done(JSON.parse(text)));
  }).end(JSON.stringify(body)));`;

export function memoryMiB(pid: number | undefined, field: "RssAnon" | "RssFile" | "VmRSS" | "VmHWM" = "RssAnon") {
  return Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) / 1024;
}

/** Of all its threads, as the scheduler counts it. */
export function cpuMs(pid: number | undefined) {
  const nanoseconds = (task: string) =>
    Number.parseInt(readFileSync(`/proc/${pid}/task/${task}/schedstat`, "utf8"), 10);
  return readdirSync(`/proc/${pid}/task`).reduce((sum, task) => sum + nanoseconds(task), 0) / 1e6;
}

/** Starts to count a user's requests, and gives the way to end the count. */
export async function countRequests(cluster: ControlPlane, user: string, seconds: number) {
  const earlier = (await cluster.audit(user)).length;
  return async (name: string): Promise<Figure> => {
    const requests = (await cluster.audit(user)).slice(earlier);
    const writes = requests.filter((request) => request.write).length;
    return {
      name: `${name}: idle requests in ${seconds} s`,
      measured: `${requests.length}, ${writes} of them writes`,
      target: "at most 6 an hour, no write",
      met: requests.length <= (6 * seconds) / 3600 && writes === 0,
    };
  };
}
