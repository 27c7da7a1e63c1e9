import { expect } from "vitest";
import { bySerial, CLAIMS, request } from "../claims.ts";
import { waitFor } from "../wait.ts";
import { installFilterReader } from "./device-filters.ts";
import { startNode } from "./node.ts";
import { TIMEOUT_MS } from "./pods.ts";

export type ReplugRig = Awaited<ReturnType<typeof startReplugRig>>;

export interface Setup {
  api: "device-plugin" | "dra";
  runtime: "runc" | "crun";
}

export const POLL = { timeout: TIMEOUT_MS, interval: 500 };
export const FAILS = "fails";

/** Three sticks of one model. Each has its name for a serial, and a port of its own. */
const PORTS = { own: "1", rooted: "2", stranger: "3" };
export type Stick = keyof typeof PORTS;

/** Rules for each of the two held sticks, so that a pod of either API can ask for one. Nobody is offered the third. */
const OFFERING = {
  rules: ["own", "rooted"].map((name) => ({ name, match: { usb: "0403:6001", serial: name } })),
  offer: [{ name: "own", path: "/dev/ttyMeter" }, "rooted", "coral"],
};

/** A node with systemd and containerd 2, and the means to see which stick a pod's path reaches. */
export async function startReplugRig(featureGates?: string) {
  const node = await startNode({ systemd: true, featureGates });
  const { guest, cluster, pods } = node;
  const everPlugged = new Set<Stick>();
  let words = 0;

  async function pidOf(pod: string) {
    const runtime = (await pods.get(pod)).spec.runtimeClassName ?? "runc";
    const state = await guest.exec(`${runtime} --root /run/containerd/runc/k8s.io state ${await pods.running(pod)}`);
    return JSON.parse(state).pid as number;
  }

  /** Writes to each path from inside the pod. Gives the stick at which that arrived, or FAILS, for each. */
  async function reach(pod: string, paths: string[]) {
    const sent = paths.map((path) => ({ path, word: `word${++words}.` }));
    const script = sent.map(({ path, word }) => `if (printf ${word} >${path}) 2>/dev/null; then echo ${word}; fi`);
    const written = await pods.exec(pod, script.join("\n"));
    const hearer = (word: string) => [...everPlugged].find((stick) => guest.received(stick).includes(word));
    return Promise.all(
      sent.map(({ word }) => (written.includes(word) ? waitFor(`${word} at a stick`, () => hearer(word)) : FAILS)),
    );
  }

  const readFilters = await installFilterReader(guest).catch(async (error) => {
    await node.stop();
    throw error;
  });

  return {
    ...node,
    pidOf,
    reach,

    install: (plugin: object, values: object = {}, chart?: string) =>
      node.install({ ...OFFERING, ...values, plugin: { enabled: true, ...plugin } }, chart),

    /** The sticks get the lowest free tty numbers, in this order. */
    async plug(...sticks: Stick[]) {
      for (const stick of sticks) {
        everPlugged.add(stick);
        await node.plugSerial(stick, { serial: stick, port: PORTS[stick] });
      }
    },

    unplug: (...sticks: Stick[]) => node.unplugSerial(...sticks),

    /** Makes a pod that asks for the offer of the same name. */
    async createHolder(name: string, { api, runtime }: Setup, container: object = {}, spec: object = {}) {
      const runtimeClassName = runtime === "crun" ? runtime : undefined;
      if (api === "device-plugin") {
        const resources = { limits: { [`hwlabel/${name}`]: 1 } };
        return pods.create(name, { resources, ...container }, { runtimeClassName, ...spec });
      }
      const requests = [request(name, name, name === "coral" ? undefined : bySerial(name))];
      const metadata = { generateName: `${name}-` };
      const claim = await cluster.request("POST", CLAIMS, { metadata, spec: { devices: { requests } } });
      // The kubelet of 1.34 reports a device's health only if the pod calls the claim by the object's own name.
      const resourceClaims = [{ name: claim.metadata.name, resourceClaimName: claim.metadata.name }];
      const resources = { claims: [{ name: claim.metadata.name }] };
      return pods.create(name, { resources, ...container }, { runtimeClassName, resourceClaims, ...spec });
    },

    /** Waits until the plugin has found the pod's current container. */
    async untilFollowed(pod: string, path = `/dev/hwlabel/${pod}`) {
      await guest.exec(`until [ -L /proc/${await pidOf(pod)}/root${path} ]; do usleep 200000; done`, TIMEOUT_MS);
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

    /** The device filters that are attached to the pod's container. */
    async filtersOf(pod: string) {
      return readFilters(await pidOf(pod));
    },
  };
}
