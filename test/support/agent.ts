import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { type ControlPlane, type ControlPlaneOptions, startControlPlane } from "./control-plane/control-plane.ts";
import { type Launch, runHwlabel, startHwlabel } from "./product.ts";
import { scratchDir } from "./scratch.ts";
import { FakeSysfs } from "./sysfs.ts";
import { waitFor } from "./wait.ts";

export const ADAPTER = { id: "0403:6001", product: "FT232R USB UART", serial: "A50285BI", driver: "ftdi_sio" };
export const ADAPTER_LABELS = { "hwlabel/usb.0403.6001": "true", "hwlabel/usb.0403.6001.count": "1" };
export const SENSOR = { id: "1234:5678" };
export const SENSOR_LABELS = { "hwlabel/usb.1234.5678": "true", "hwlabel/usb.1234.5678.count": "1" };

/** One control plane for the tests of a file. */
export function useControlPlane(options?: ControlPlaneOptions) {
  const cluster = {} as ControlPlane;
  beforeAll(async () => Object.assign(cluster, await startControlPlane(options)) && undefined);
  afterAll(() => cluster.stop?.());
  return cluster;
}

let machines = 0;

/** A Node, a sysfs with one adapter in it, and an account of their own, so that the audit log tells tests apart. */
export async function createMachine(cluster: ControlPlane, nodeLabels: Record<string, string> = {}) {
  const name = `node-${++machines}`;
  const sysfs = new FakeSysfs(`${scratchDir()}/sys`);
  sysfs.plugUsb("1-1", ADAPTER);
  await cluster.createNode(name, nodeLabels);
  const account = await cluster.serviceAccount(name);
  const base = ["run", "--node-name", name, "--sysfs-root", sysfs.root, "--kubeconfig", account.kubeconfig];
  const requests = () => cluster.audit(account.user);
  const writes = async () => (await requests()).filter((entry) => entry.write && entry.resource === "nodes");

  return {
    name,
    sysfs,
    account,
    requests,
    writes,
    labels: () => cluster.labels(name),
    annotations: async (): Promise<Record<string, string>> => (await cluster.node(name)).metadata.annotations ?? {},
    /** What the agent says is wrong, each as `cause: message`; undefined if it has said nothing. */
    async problems(): Promise<string[] | undefined> {
      const text = (await cluster.node(name)).metadata.annotations?.["hwlabel/health"];
      return text && JSON.parse(text).problems.map(({ cause, message }) => `${cause}: ${message}`);
    },
    edit: (metadata: object) => cluster.request("PATCH", `/api/v1/nodes/${name}`, { metadata }),
    /** Every label that the agent has ever asked to remove. */
    removed: async () =>
      (await writes()).flatMap(({ body }) =>
        Object.keys(body?.metadata.labels ?? {}).filter((key) => body.metadata.labels[key] === null),
      ),
    hasLabels: (labels: Record<string, string>) =>
      waitFor(`the labels of ${name}`, async () => expect(await cluster.labels(name)).toEqual(labels) ?? true),
    once: (...flags: string[]) => runHwlabel([...base, "--once", ...flags]),

    /** Later flags beat these defaults. */
    start(flags: string[] = [], launch: Launch = {}) {
      const defaults = ["--poll-schedule=* * * * * *", "--boot-grace=0", "--removal-grace=1h", "--log-level=debug"];
      const agent = startHwlabel([...base, ...defaults, ...flags], launch);
      onTestFinished(async () => void (await agent.stop("SIGKILL")));
      const scans = () => agent.logs().filter((line) => line.msg === "scanned").length;
      return {
        ...agent,
        scans,
        ready: () => agent.waitForLog(/labels are up to date/),
        /** Waits out a pass that began after this call: the first scan may have begun before, and the third shows that the second's pass is over. */
        async passes() {
          const before = scans();
          await waitFor("a whole pass", () => scans() >= before + 3);
        },
        async get(path: string) {
          const { port } = await agent.waitForLog(/serving probes/);
          const reply = await fetch(`http://127.0.0.1:${port}${path}`);
          return { status: reply.status, text: await reply.text() };
        },
      };
    },
  };
}
