import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { promisify } from "node:util";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import { DevicePlugin } from "../../agent/plugin/api/device_plugin_pb.ts";
import { PodResourcesLister } from "../../agent/plugin/api/pod_resources_pb.ts";
import { Registration } from "../../agent/plugin/api/registration_pb.ts";
import { call, connect, definitionOf, implement } from "../../agent/plugin/grpc/grpc.ts";
import { waitFor } from "../support/wait.ts";

const TIMEOUT_MS = 30_000;

/** A node needs root to make, so these are plain files that hold its number. */
export const makeNode = (path: string, number: string) => writeFileSync(path, number);

/** The number that a runtime would find at a host path now, if any. */
export function numberAt(hostPath: string) {
  try {
    return readFileSync(hostPath, "utf8");
  } catch {
    return undefined;
  }
}

/** The kubelet's side of its sockets. The system tests have the real one. */
export async function startFakeKubelet(dir: string) {
  const folder = `${dir}/plugins_registry/hwlabel`;
  /** What its PodResources API lists, beside a pod with no device. */
  const containers = new Set<object>();
  const podOf = (container) => ({ namespace: "default", name: container.pod ?? "pod", containers: [container] });
  const server = new Server();
  let stalled: Promise<void> | undefined;
  const list = async () => {
    await stalled;
    return { pods: [{ containers: [{}] }, ...[...containers].map(podOf)] };
  };
  server.addService(...implement(PodResourcesLister, { list }));
  mkdirSync(`${dir}/pod-resources`, { recursive: true });
  rmSync(`${dir}/pod-resources/kubelet.sock`, { force: true });
  await promisify(server.bindAsync.bind(server))(
    `unix:${dir}/pod-resources/kubelet.sock`,
    ServerCredentials.createInsecure(),
  );
  const closers = [() => server.forceShutdown()];

  async function plugins() {
    const sockets = readdirSync(folder).filter((name) => name.endsWith(".sock"));
    const ask = async (socket: string) => ({
      socket,
      ...(await call(socket, Registration.method.getInfo, {}, TIMEOUT_MS)),
    });
    return Promise.all(sockets.map((name) => ask(`${folder}/${name}`)));
  }

  /** Waits for the plugin of this name, and gives its socket. */
  async function register(name: string) {
    const { socket } = await waitFor(`a socket for ${name}`, async () =>
      (await plugins()).find((info) => info.name === name),
    );
    await call(socket, Registration.method.notifyRegistrationStatus, { pluginRegistered: true }, TIMEOUT_MS);
    return socket;
  }

  async function watch(resource: string, onList = (_list: Record<string, string>) => {}) {
    const socket = await register(resource);
    const client = connect(socket);
    const { path, requestSerialize, responseDeserialize } = definitionOf(DevicePlugin.method.listAndWatch);
    const stream = client.makeServerStreamRequest(path, requestSerialize, responseDeserialize, {});
    /** Every list that was sent, as health by ID. */
    const lists: Record<string, string>[] = [];
    let ended = false;
    stream.on("data", ({ devices }) => {
      lists.push(Object.fromEntries(devices.map(({ id, health }) => [id, health])));
      onList(lists.at(-1));
    });
    stream.on("error", () => {});
    stream.on("status", () => {
      ended = true;
    });
    const close = () => {
      stream.cancel();
      client.close();
    };
    closers.push(close);
    const ask = (method, request: object) => call(socket, DevicePlugin.method[method], request, TIMEOUT_MS);
    const having = (health: string) => Object.keys(lists.at(-1)).filter((id) => lists.at(-1)[id] === health);
    return {
      socket,
      lists,
      ask,
      close,
      ended: () => ended,
      /** Waits for these counts, and gives the healthy IDs. */
      until: (healthy: number, unhealthy = 0) =>
        waitFor(`${resource} to have ${healthy} healthy and ${unhealthy} unhealthy`, () => {
          return having("Healthy").length === healthy && having("Unhealthy").length === unhealthy && having("Healthy");
        }),
      async allocate(...ids: string[]) {
        const [allocation] = (await ask("allocate", { containers: [{ ids }] })).containers;
        const container = { name: "app", devices: [{ resource, ids }] };
        containers.add(container);
        return { ...allocation, end: () => containers.delete(container) };
      },
      preStart: (...ids: string[]) => ask("preStartContainer", { ids }),
    };
  }

  return {
    containers,
    plugins,
    register,
    watch,
    /** Its PodResources API answers nobody until the function that this returns is called. */
    stall() {
      let resume: () => void;
      stalled = new Promise((resolve) => (resume = resolve));
      return resume;
    },
    stop() {
      for (const close of closers) close();
    },
  };
}
