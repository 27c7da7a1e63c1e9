// Breaks a live node in each way that the tests can, and holds `status` to the truth about it.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import fc from "fast-check";
import { expect, onTestFinished } from "vitest";
import { readStatusInput } from "../../../agent/cli/status/read.ts";
import { statusReport } from "../../../agent/cli/status/report.ts";
import { connectToCluster } from "../../../agent/core/kube/client.ts";
import { DEFINITION_PATH, defineDeviceRules } from "../../core/config/device-rules/objects.ts";
import { showProgress } from "../../support/control-plane/cache.ts";
import type { ControlPlane } from "../../support/control-plane/control-plane.ts";
import type { Fault as ProxyFault } from "../../support/fault-proxy.ts";
import { runHwlabel } from "../../support/product.ts";
import { waitFor } from "../../support/wait.ts";
import { CONFIG, type LiveNode, startLiveNode } from "./live-node.ts";

type Mend = () => unknown;

interface Fault {
  /** The kind of problem that must show while it lasts. Without one, hwlabel must overcome it by itself. */
  shows?: string;
  /** It leaves sysfs in a state in which no stick can be pulled. */
  keepsSticks?: boolean;
  inject: (node: LiveNode, cluster: ControlPlane) => Mend | Promise<Mend>;
}

const refuse =
  (program: "agent" | "plugin", fault: ProxyFault, times = Number.POSITIVE_INFINITY) =>
  (node: LiveNode) => {
    const proxy = node.proxies[program];
    for (const verb of ["patch", "create"] as const) proxy.inject(verb, fault, times);
    return proxy.heal;
  };

const cutOff = (program: "agent" | "plugin") => (node: LiveNode) => {
  const proxy = node.proxies[program];
  for (const verb of ["list", "watch", "patch", "create"] as const)
    proxy.inject(verb, { status: 503 }, Number.POSITIVE_INFINITY);
  proxy.cut();
  return proxy.heal;
};

const configure = (config: object) => (node: LiveNode) => {
  node.rig.configure({ ...CONFIG, ...config });
  return () => node.rig.configure(CONFIG);
};

const annotate = (key: string, text: string) => async (node: LiveNode) => {
  await node.edit({ annotations: { [key]: text } });
  return () => node.edit({ annotations: { [key]: null } });
};

/** As `annotate`, but the program's own repair is what mends it. */
const damage = (key: string) => async (node: LiveNode) => {
  await node.edit({ annotations: { [key]: "{" } });
  return () => {};
};

async function denyLowerCount(node: LiveNode, cluster: ControlPlane) {
  const group = "/apis/admissionregistration.k8s.io/v1";
  const metadata = { name: node.name };
  const resourceRules = [{ apiGroups: [""], apiVersions: ["v1"], operations: ["UPDATE"], resources: ["nodes"] }];
  const validations = [{ expression: "object.metadata.labels['hwlabel/meter.count'] != '1'" }];
  await cluster.request("POST", `${group}/validatingadmissionpolicies`, {
    metadata,
    spec: { matchConstraints: { resourceRules }, validations },
  });
  await cluster.request("POST", `${group}/validatingadmissionpolicybindings`, {
    metadata,
    spec: { policyName: node.name, validationActions: ["Deny"] },
  });
  const probe = { metadata: { labels: { "hwlabel/meter.count": "1" } } };
  await waitFor(
    "the policy",
    async () => (await cluster.tryRequest("PATCH", `/api/v1/nodes/${node.name}?dryRun=All`, probe)).status === 422,
  );
  return () => cluster.request("DELETE", `${group}/validatingadmissionpolicybindings/${node.name}`);
}

const manyRules = Array.from({ length: 130 }, (_, index) => ({ name: `n${index}`, match: { usb: "0403:6001" } }));

export const FAULTS: Record<string, Fault> = {
  "nothing else is wrong": { inject: () => () => {} },
  "the agent is killed": {
    shows: "not-ready",
    async inject(node) {
      await node.agent().stop("SIGKILL");
      return node.startAgent;
    },
  },
  "the agent hangs": {
    shows: "not-ready",
    inject(node) {
      process.kill(node.agent().pid, "SIGSTOP");
      return () => process.kill(node.agent().pid, "SIGCONT");
    },
  },
  "the agent is cut off": { shows: "not-ready", inject: cutOff("agent") },
  "the agent's writes get 500": { shows: "not-ready", inject: refuse("agent", { status: 500 }) },
  "the agent's writes get 403": { shows: "not-ready", inject: refuse("agent", { status: 403 }) },
  "the agent's writes get 429": { shows: "not-ready", inject: refuse("agent", { status: 429 }) },
  "a reply to the agent is lost": { inject: refuse("agent", "lose-reply", 1) },
  "a reply to the agent is cut": { inject: refuse("agent", "cut-reply", 1) },
  "the agent's connection goes silent": {
    inject(node) {
      node.proxies.agent.silence();
      return () => {};
    },
  },
  "the plugin is stopped": {
    shows: "not-ready",
    async inject(node) {
      await node.stopPlugin();
      return node.startPlugin;
    },
  },
  "the plugin is cut off": { shows: "not-ready", inject: cutOff("plugin") },
  "the plugin's writes get 403": { shows: "not-ready", inject: refuse("plugin", { status: 403 }) },
  "a reply to the plugin is lost": { inject: refuse("plugin", "lose-reply", 1) },
  "a stick's ID cannot be read": {
    shows: "frozen",
    keepsSticks: true,
    inject(node) {
      const { sysfs } = node.rig.machine;
      const folder = node.folderOf("spare");
      sysfs.remove(`${folder}/idProduct`);
      mkdirSync(`${sysfs.root}/${folder}/idProduct`);
      node.rescan();
      return () => {
        sysfs.remove(`${folder}/idProduct`);
        sysfs.write(folder, { idProduct: "6001" });
        node.rescan();
      };
    },
  },
  "a rule cannot be evaluated": {
    shows: "frozen",
    inject: configure({ rules: [...CONFIG.rules, { name: "long", match: { subsystem: "a".repeat(256) } }] }),
  },
  "the config is broken": { shows: "degraded", inject: configure({ rules: "none" }) },
  "rules fill the label limit": {
    shows: "frozen",
    keepsSticks: true,
    inject: configure({ rules: [...CONFIG.rules, ...manyRules] }),
  },
  "the DeviceRules cannot be listed": {
    shows: "frozen",
    async inject(_node, cluster) {
      await cluster.request("DELETE", DEFINITION_PATH);
      await waitFor(
        "the definition to go",
        async () => (await cluster.tryRequest("GET", DEFINITION_PATH)).status === 404,
      );
      return () => defineDeviceRules(cluster);
    },
  },
  "hwlabel/owned is newer": { shows: "bad-annotation", inject: annotate("hwlabel/owned", '{"version":2}') },
  "hwlabel/owned is damaged": { inject: damage("hwlabel/owned") },
  "hwlabel/health is damaged": { inject: damage("hwlabel/health") },
  "hwlabel/allocations is damaged": { inject: damage("hwlabel/allocations") },
  // The plugin takes its report away, which may leave the agent all the room that it needs.
  "other annotations fill the Node": {
    shows: "no-report",
    async inject(node, cluster) {
      const { annotations } = (await cluster.node(node.name)).metadata;
      const used = Object.entries(annotations).flat().join("").length;
      return annotate("filler", "a".repeat(256 * 1024 - used - 10))(node);
    },
  },
  "admission denies a label": { shows: "degraded", inject: denyLowerCount },
  "the API server restarts": {
    async inject(_node, cluster) {
      await cluster.stopApi("SIGKILL");
      await cluster.startApi();
      return () => {};
    },
  },
  "the pod's stick is not authorized": {
    shows: "device-unusable",
    keepsSticks: true,
    inject(node) {
      const authorize = (authorized: string) => {
        node.rig.machine.sysfs.write(node.folderOf("held"), { authorized });
        node.rescan();
      };
      authorize("0");
      return () => authorize("1");
    },
  },
  "a label is removed": {
    async inject(node) {
      await node.edit({ labels: { "hwlabel/meter.count": null } });
      return () => {};
    },
  },
  "the checkpoint is damaged while the plugin is down": {
    shows: "not-ready",
    async inject(node) {
      await node.stopPlugin();
      writeFileSync(node.rig.record, readFileSync(node.rig.record).subarray(0, 20));
      return node.startPlugin;
    },
  },
  "the Node is not ready": {
    shows: "stale",
    async inject(node) {
      await node.setStatus({ conditions: [{ type: "Ready", status: "False" }] });
      return () => node.setStatus({ conditions: [{ type: "Ready", status: "True" }] });
    },
  },
};

/** Injects the faults in an order that the seed gives. During each, a stick is pulled, so that there is news to miss. */
export async function checkFaults(cluster: ControlPlane, api: "device-plugin" | "dra", seed: number, names: string[]) {
  const node = await startLiveNode(cluster, api);
  const client = await connectToCluster({ kubeconfig: cluster.kubeconfig }, {});
  onTestFinished(() => client.close());

  async function look() {
    await node.reportAsKubelet();
    const { problems } = statusReport(await readStatusInput(client, { prefix: "hwlabel" }));
    return { problems, kinds: problems.map(({ kind }) => kind), wrongs: await node.wrongs() };
  }
  /** Waits for a state, and then checks that the command's exit code agrees. */
  async function reach(what: string, code: number, check: (seen: Awaited<ReturnType<typeof look>>) => void) {
    await waitFor(what, async () => {
      check(await look());
      expect(await runHwlabel(["status", `--kubeconfig=${cluster.kubeconfig}`])).toMatchObject({ code });
      return true;
    });
  }
  const allWell = (what: string) =>
    reach(what, 0, ({ problems, wrongs }) => expect({ problems, wrongs }).toEqual({ problems: [], wrongs: [] }));

  await allWell("a clean start");
  const order = fc.shuffledSubarray(names, { minLength: names.length });
  const pulls = fc.array(fc.constantFrom("held", "spare"), { minLength: names.length, maxLength: names.length });
  const [[shuffled, pulled]] = fc.sample(fc.tuple(order, pulls), { seed, numRuns: 1, unbiased: true });
  for (const [index, name] of shuffled.entries()) {
    const { shows, keepsSticks, inject } = FAULTS[name];
    const stick = keepsSticks ? undefined : pulled[index];
    const step = `${name}${stick ? `, and the ${stick} stick is pulled` : ""}`;
    const began = performance.now();
    const mend = await inject(node, cluster);
    if (stick) node.unplug(stick);

    if (shows) await reach(`a problem while ${step}`, 1, ({ kinds }) => expect(kinds).toContain(shows));
    else if (stick === "spare") await allWell(`recovery while ${step}`);
    else {
      const lost = { kinds: ["device-replaced"], wrongs: ["the pod has no stick"] };
      await reach(`the pod's problem while ${step}`, 1, (seen) => expect(seen).toMatchObject(lost));
    }

    await mend();
    if (stick) node.plug(stick);
    await allWell(`all to be well after ${step}`);
    showProgress(`  ✓ ${step} (${Math.round((performance.now() - began) / 1000)} s)`);
  }
}
