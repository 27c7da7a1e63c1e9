import { existsSync, readdirSync, readFileSync } from "node:fs";
import { onTestFinished } from "vitest";
import { connectToCluster } from "../../../agent/core/kube/client.ts";
import type { PluginApi } from "../../../agent/plugin/allocation/allocations.ts";
import { AnnotationOutput } from "../../../agent/plugin/annotation.ts";
import { DRAResourceHealth } from "../../../agent/plugin/api/dra_health_pb.ts";
import { DRAPlugin } from "../../../agent/plugin/api/dra_pb.ts";
import { DevicePluginOutput } from "../../../agent/plugin/device-plugin.ts";
import { DraOutput } from "../../../agent/plugin/dra/driver.ts";
import { call, connect, definitionOf } from "../../../agent/plugin/grpc/grpc.ts";
import { CLAIMS, PLUGIN_RULES, publishedOn, request, slicesOf } from "../../support/claims.ts";
import type { ControlPlane } from "../../support/control-plane/control-plane.ts";
import { waitFor } from "../../support/wait.ts";
import { createRig } from "../rig.ts";

let count = 0;

/** The plugin's rig, with a Node and an account of its own on a real API server. */
export async function createDraRig(cluster: ControlPlane, config: object, runtime = "containerd://2.1.0") {
  const rig = await createRig(config);
  const node = `node-${++count}`;
  const { cdiDir } = rig;
  await cluster.createNode(node);
  await cluster.request("PATCH", `/api/v1/nodes/${node}/status`, {
    status: { nodeInfo: { containerRuntimeVersion: runtime } },
  });
  const account = await cluster.serviceAccount(node, PLUGIN_RULES);
  const published = () => publishedOn(cluster, node);
  const specFiles = () => (existsSync(cdiDir) ? readdirSync(cdiDir) : []);

  async function ask(method: "nodePrepareResources" | "nodeUnprepareResources", claims, driver = "hwlabel") {
    const { byUid } = await call(await rig.kubelet.register(driver), DRAPlugin.method[method], { claims }, 30_000);
    return claims.map(({ uid }) => byUid[uid]);
  }

  return {
    ...rig,
    node,
    account,
    record: `${rig.kubeletDir}/plugins_registry/hwlabel/.record.json`,
    published,
    specFiles,
    slices: () => slicesOf(cluster, node),
    writes: async () => (await cluster.audit(account.user)).filter(({ write }) => write),
    prepare: (...claims) => ask("nodePrepareResources", claims),
    unprepare: (...claims) => ask("nodeUnprepareResources", claims),
    ask,

    /** Every list of health that the driver has sent since. */
    async watchHealth(service = "v1alpha1.DRAResourceHealth") {
      const client = connect(await rig.kubelet.register("hwlabel"));
      const { path, requestSerialize, responseDeserialize } = definitionOf(
        DRAResourceHealth.method.nodeWatchResources,
        service,
      );
      const lists = [];
      const stream = client.makeServerStreamRequest(path, requestSerialize, responseDeserialize, {});
      stream.on("data", ({ devices }) => lists.push(devices)).on("error", () => {});
      onTestFinished(() => client.close());
      return lists;
    },

    async start({ api = "dra" as PluginApi, annotates = false } = {}) {
      const client = await connectToCluster({ kubeconfig: account.kubeconfig }, {});
      onTestFinished(() => client.close());
      const output = (core) => {
        const parts = { ...core, client, node, kubeletDir: rig.kubeletDir };
        return [
          api === "dra" ? new DraOutput(parts) : new DevicePluginOutput(parts),
          ...(annotates ? [new AnnotationOutput(parts)] : []),
        ];
      };
      return rig.start({}, { api, output });
    },

    /** Waits until so many devices are published, and gives them. */
    until: (length: number) =>
      waitFor(`${length} published devices`, async () => {
        const devices = await published();
        return devices.length === length && devices;
      }),

    /** A claim to which a scheduler has allocated these devices, each for a request of its own. */
    async allocate(
      ids: string[],
      result: object = {},
      { names = ids.map((_, index) => `r${index}`), annotations = {} } = {},
    ) {
      const requests = names.map((name) => request(name, "meter"));
      const claim = await cluster.request("POST", CLAIMS, {
        metadata: { generateName: "claim-", annotations },
        spec: { devices: { requests } },
      });
      const results = ids.map((device, index) => ({
        request: names[index],
        driver: "hwlabel",
        pool: node,
        device,
        ...result,
      }));
      const { namespace, name, uid } = claim.metadata;
      await cluster.request("PATCH", `${CLAIMS}/${name}/status`, { status: { allocation: { devices: { results } } } });
      return { namespace, name, uid };
    },

    /** Does what a runtime does at a container's start. Gives whom each path reaches, or throws the path that it lacks. */
    startContainer(...outcomes) {
      const specs = specFiles().map((file) => JSON.parse(readFileSync(`${cdiDir}/${file}`, "utf8")));
      const known = new Map(
        specs.flatMap(({ kind, devices }) =>
          devices.map(({ name, containerEdits }) => [`${kind}=${name}`, containerEdits]),
        ),
      );
      const paths = {};
      const mounted = new Set<string>();
      for (const name of outcomes.flatMap(({ devices }) => devices.flatMap(({ cdiNames }) => cdiNames))) {
        if (!known.has(name)) throw new Error(`unresolvable CDI device ${name}`);
        const { deviceNodes, mounts = [] } = known.get(name);
        for (const { hostPath } of mounts) if (!existsSync(hostPath)) throw new Error(`no ${hostPath}`);
        for (const { containerPath, hostPath } of mounts) if (hostPath === "/dev/null") mounted.add(containerPath);
        for (const { path, type, major, minor } of deviceNodes) {
          if (!type) throw new Error(`no ${path}`);
          if (!path.includes("/by-id/")) paths[path] = rig.machine.ownerOf(`${type}${major}:${minor}`);
        }
      }
      for (const path of mounted)
        if ([...mounted].some((file) => path.startsWith(`${file}/`))) throw new Error(`${path}: not a directory`);
      return paths;
    },
  };
}
