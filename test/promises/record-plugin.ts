import { mkdtempSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { DRAPlugin } from "../../agent/plugin/api/dra_pb.ts";
import { call } from "../../agent/plugin/grpc/grpc.ts";
import { startFakeKubelet } from "../plugin/fake-kubelet.ts";
import { Machine } from "../plugin/machine.ts";
import { CLAIMS, request, slicesOf } from "../support/claims.ts";
import type { ControlPlane } from "../support/control-plane/control-plane.ts";
import { startHwlabel } from "../support/product.ts";
import { waitFor } from "../support/wait.ts";
import { PLUGIN_CONFIG, STICKS } from "./plugin-machine.ts";

/** What a release's plugin tells the kubelet and leaves on disk, once every stick has a holder. It needs root. */
export async function recordPlugin(cluster: ControlPlane, program: string, api: "device-plugin" | "dra") {
  const dir = mkdtempSync(`${cluster.dir}/`);
  const machine = new Machine(`${dir}/sys`);
  const kubelet = await startFakeKubelet(dir);
  const node = api;
  await cluster.createNode(node);
  writeFileSync(`${dir}/config.json`, JSON.stringify(PLUGIN_CONFIG));
  const folders = [
    `--sysfs-root=${machine.root}`,
    `--kubelet-dir=${dir}`,
    `--run-dir=${dir}/run`,
    `--cdi-dir=${dir}/cdi`,
  ];
  const plugin = startHwlabel(["plugin", `--api=${api}`, `--config=${dir}/config.json`, ...folders], {
    program,
    env: { HWLABEL_KUBECONFIG: cluster.kubeconfig, NODE_NAME: node, HWLABEL_POLL_SCHEDULE: "* * * * * *" },
  });
  const published = async () => (await slicesOf(cluster, node)).flatMap(({ spec }) => spec.devices ?? []);
  const holders: Record<string, { id: string }> = {};
  const isNew = (id: string) => id.endsWith("-0") && Object.values(holders).every((holder) => holder.id !== id);

  async function allocate(offer: string) {
    const resource = await kubelet.watch(`hwlabel/${offer}`);
    const id = await waitFor(
      "a new device",
      () => Object.entries(resource.lists.at(-1) ?? {}).find(([id, health]) => health === "Healthy" && isNew(id))?.[0],
    );
    const { devices, mounts } = await resource.allocate(id);
    return { id, devices, mounts };
  }

  async function prepare(offer: string, name: string) {
    const id = await waitFor("a new device", async () => (await published()).find(({ name }) => isNew(name))?.name);
    const spec = { devices: { requests: [request("r0", offer)] } };
    const { uid } = (await cluster.request("POST", CLAIMS, { metadata: { name }, spec })).metadata;
    const results = [{ request: "r0", driver: "hwlabel", pool: node, device: id }];
    await cluster.request("PATCH", `${CLAIMS}/${name}/status`, { status: { allocation: { devices: { results } } } });
    const claims = [{ namespace: "default", name, uid }];
    const socket = await kubelet.register("hwlabel");
    const { byUid } = await call(socket, DRAPlugin.method.nodePrepareResources, { claims }, 30_000);
    return { id, uid, cdiNames: byUid[uid].devices[0].cdiNames };
  }

  try {
    for (const [name, { stick, offer, place }] of Object.entries(STICKS)) {
      machine.plug(stick, place);
      holders[name] = await (api === "dra" ? prepare(offer, name) : allocate(offer));
    }
    const read = (path: string) => JSON.parse(readFileSync(`${dir}/${path}`, "utf8"));
    const specs = () => Object.fromEntries(readdirSync(`${dir}/cdi`).map((file) => [file, read(`cdi/${file}`)]));
    const recorded = {
      holders,
      checkpoint: read("plugins_registry/hwlabel/.record.json"),
      ...(api === "dra" && { sliceDevices: await published(), cdiSpecs: specs() }),
    };
    const text = JSON.stringify(recorded, (key, value) => (key === "$typeName" ? undefined : value));
    return JSON.parse(text.replaceAll(`${dir}/run`, "RUN_DIR").replaceAll(machine.root, "SYSFS_ROOT"));
  } finally {
    await plugin.stop();
    kubelet.stop();
  }
}
