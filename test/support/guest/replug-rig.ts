import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { bySerial, CLAIMS, request } from "../claims.ts";
import { waitFor } from "../wait.ts";
import { NODE, podLogs } from "./kubelet.ts";
import { type NodeOptions, startNode } from "./node.ts";
import { TIMEOUT_MS } from "./pods.ts";

export type ReplugRig = Awaited<ReturnType<typeof startReplugRig>>;

export interface Setup {
  api: "device-plugin" | "dra";
  /** runc, or one of CRUNS. */
  runtime: string;
  /** By default, the one with the pod's name. */
  offer?: string;
}

export const POLL = { timeout: TIMEOUT_MS, interval: 500 };
export const FAILS = "fails";

/** The paths of the stick `own`: its name, its by-id name, and the offer's `path`. */
export const OWN_PATHS = [
  "/dev/hwlabel/own",
  "/dev/serial/by-id/usb-QEMU_QEMU_USB_SERIAL_own-if00-port0",
  "/dev/ttyMeter",
];
/** Root, with the runtime's default capabilities, which include MKNOD and SYS_CHROOT. */
export const AS_ROOT = { securityContext: { runAsUser: 0, runAsNonRoot: false } };

/** Three sticks of one model. Each has its name for a serial, and a port of its own. */
const PORTS = { own: "1", rooted: "2", stranger: "3" };
export type Stick = keyof typeof PORTS;

/** Rules for each of the two held sticks, so that a pod of either API can ask for one. Nobody is offered the third. */
const RULES = ["own", "rooted"].map((name) => ({ name, match: { usb: "0403:6001", serial: name } }));
export const offering = (shares = 1) => [{ name: "own", path: "/dev/ttyMeter", shares }, "rooted", "coral"];

/** With these, the kernel gives no BPF program back, whatever the reader's capabilities. */
const TALOS_SYSCTLS = [
  "net.core.bpf_jit_harden=2",
  "kernel.kptr_restrict=2",
  "kernel.yama.ptrace_scope=2",
  "kernel.unprivileged_bpf_disabled=1",
];

/** Gives a file's tests one rig, which is there once they run. It prints the node's state after a failure. */
export function useReplugRig(options: NodeOptions = { systemd: true }) {
  const rig = {} as ReplugRig;
  beforeAll(async () => {
    Object.assign(rig, await startReplugRig(options));
  });
  afterAll(() => rig.stop?.());
  afterEach(async ({ task }) => {
    if (task.result?.state === "fail") console.error(await rig.report());
  });
  return rig;
}

/** A node that is hardened as Talos is, and the means to see which stick a pod's path reaches. */
async function startReplugRig(options: NodeOptions) {
  const node = await startNode(options);
  const { guest, cluster, pods } = node;
  const everPlugged = new Set<Stick>();
  let words = 0;
  await guest.exec(TALOS_SYSCTLS.map((setting) => `sysctl -w ${setting}`).join("\n")).catch(async (error) => {
    await node.stop();
    throw error;
  });

  async function pidOf(pod: string) {
    const runtime = (await pods.get(pod)).spec.runtimeClassName ?? "runc";
    const state = await guest.exec(`${runtime} --root /run/containerd/runc/k8s.io state ${await pods.running(pod)}`);
    return JSON.parse(state).pid as number;
  }

  /** Writes to each path from inside the pod. Gives the stick at which that arrived, or FAILS, for each. */
  async function reach(pod: string, paths: string[]) {
    const sent = paths.map((path) => ({ path, word: `word${++words}.` }));
    // Root would create a plain file at a path that is missing.
    const script = sent.map(
      ({ path, word }) => `if [ -c ${path} ] && (printf ${word} >${path}) 2>/dev/null; then echo ${word}; fi`,
    );
    const written = await pods.exec(pod, script.join("\n"));
    const hearer = (word: string) => [...everPlugged].find((stick) => guest.received(stick).includes(word));
    return Promise.all(
      sent.map(({ word }) => (written.includes(word) ? waitFor(`${word} at a stick`, () => hearer(word)) : FAILS)),
    );
  }

  /** The sticks get the lowest free tty numbers, in this order. */
  async function plug(...sticks: Stick[]) {
    for (const stick of sticks) {
      everPlugged.add(stick);
      await node.plugSerial(stick, { serial: stick, port: PORTS[stick] });
    }
  }

  const unplug = (...sticks: Stick[]) => node.unplugSerial(...sticks);

  return {
    ...node,
    pidOf,
    reach,
    plug,
    unplug,

    /** Unplugs the sticks, and plugs them in again in this order. */
    replug: (...sticks: Stick[]) => unplug(...sticks).then(() => plug(...sticks)),

    install: (plugin: object = {}, values: object = {}, chart?: string) =>
      node.install({ rules: RULES, offer: offering(), ...values, plugin }, chart),

    /** Sets the Pod Security profile of the namespace `default`. */
    enforce: (level: string) =>
      cluster.kubectl(["label", "--overwrite", "namespace", "default", `pod-security.kubernetes.io/enforce=${level}`]),

    async createHolder(name: string, setup: Setup, container: object = {}, spec: object = {}) {
      const { api, runtime, offer = name } = setup;
      const runtimeClassName = runtime === "runc" ? undefined : runtime;
      if (api === "device-plugin") {
        const resources = { limits: { [`hwlabel/${offer}`]: 1 } };
        return pods.create(name, { resources, ...container }, { runtimeClassName, ...spec });
      }
      const requests = [request(offer, offer, offer in PORTS ? bySerial(offer) : undefined)];
      const metadata = { generateName: `${name}-` };
      const claim = await cluster.request("POST", CLAIMS, { metadata, spec: { devices: { requests } } });
      // The kubelet of 1.34 reports a device's health only if the pod calls the claim by the object's own name.
      const resourceClaims = [{ name: claim.metadata.name, resourceClaimName: claim.metadata.name }];
      const resources = { claims: [{ name: claim.metadata.name }] };
      return pods.create(name, { resources, ...container }, { runtimeClassName, resourceClaims, ...spec });
    },

    /** Waits until the plugin has found the pod's current container. */
    async untilFollowed(pod: string, path = "/dev/hwlabel/own") {
      const link = `/proc/${await pidOf(pod)}/root${path}`;
      await waitFor(`${path} to be a link in ${pod}`, () => guest.exec(`usleep 200000; readlink ${link}`), TIMEOUT_MS);
    },

    /** Waits until every path reaches the stick. Any other stick on the way there fails the test. */
    async untilReaches(pod: string, paths: string[], stick: Stick) {
      const seen = new Set<string>();
      const look = async () => {
        const reached = await reach(pod, paths);
        for (const outcome of reached) seen.add(outcome);
        return reached;
      };
      await expect.poll(look, POLL).toEqual(paths.map(() => stick));
      expect([stick, FAILS]).toEqual(expect.arrayContaining([...seen]));
    },

    /** Waits until a process, such as one from `pidOf`, has ended. */
    untilEnded: (pid: number) =>
      waitFor(
        `the process ${pid} to end`,
        () => guest.exec(`usleep 200000; [ -e /proc/${pid} ] || echo yes`),
        TIMEOUT_MS,
      ),

    /** One for each device filter that the plugin has wrapped. */
    pins: async () => (await guest.exec("ls /sys/fs/bpf/hwlabel")).split("\n").filter(Boolean),

    pluginLog: () => podLogs(guest, "hwlabel"),

    annotation: async (): Promise<string> =>
      (await cluster.node(NODE)).metadata.annotations["hwlabel/allocations"] ?? "",

    /** Runs `work` while the node has no plugin pod at all. */
    async withoutPlugin(work: () => Promise<unknown>) {
      const runOn = (nodeSelector: object) =>
        cluster.request("PATCH", "/apis/apps/v1/namespaces/hwlabel/daemonsets/hwlabel-plugin", {
          spec: { template: { spec: { nodeSelector } } },
        });
      await runOn({ nowhere: "true" });
      await expect.poll(() => cluster.kubectl(["get", "pods", "--namespace=hwlabel", "-oname"]), POLL).toBe("");
      await work();
      await runOn({ nowhere: null });
    },
  };
}
