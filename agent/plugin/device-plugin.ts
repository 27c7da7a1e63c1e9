// Serves the plan through the kubelet's device plugin API, in which each offered name is an extended resource.

import type { Writable } from "node:stream";
import type { Controls, Output } from "../core/daemon/output.ts";
import { groupBy } from "../core/inventory/fold.ts";
import type { ApiClient } from "../core/kube/client.ts";
import type { Status } from "../core/telemetry/status.ts";
import { compareText } from "../core/text/compare.ts";
import { Failure, messageOf } from "../core/text/errors.ts";
import { keyOfShare } from "./allocation/allocations.ts";
import type { Allocator } from "./allocator.ts";
import { DevicePlugin } from "./api/device_plugin_pb.ts";
import type { ContainerEdits } from "./container/container-edits.ts";
import type { Controller } from "./controller.ts";
import { type Implementation, implement } from "./grpc/grpc.ts";
import { describeMissingKubelet, PluginSocket } from "./grpc/plugin-socket.ts";
import { sharesNamed } from "./plan.ts";
import { reportProblems } from "./problems.ts";
import type { Readiness } from "./telemetry.ts";

export interface DevicePluginParts {
  readonly controller: Controller;
  readonly allocator: Allocator;
  readonly readiness: Readiness;
  readonly socketFolder: string;
  /** Undefined if the plugin has no way to the API server, which this API does not need. */
  readonly client?: ApiClient;
  readonly node: string;
  readonly status: Status;
  readonly now: () => number;
}

const RETRY_MS = 5000;
// A kubelet that has restarted is back within seconds. One that has only lost its stream waits for a new socket.
const UNWATCHED_MS = 30_000;
const WITHDRAW_TIMEOUT_MS = 3000;

/** Keeps a resource registered with the kubelet for each offered name. */
export class DevicePluginOutput implements Output {
  /** By resource. */
  readonly #servers = new Map<string, ResourceServer>();
  #controls: Controls | undefined;

  constructor(private readonly parts: DevicePluginParts) {}

  start(controls: Controls): void {
    this.#controls = controls;
    this.parts.controller.onPlan(() => {
      for (const server of this.#servers.values()) server.announce();
    });
  }

  observe(): void {}

  async reconcile(): Promise<number | undefined> {
    const { controller, readiness, status, now } = this.parts;
    const { plan } = controller;
    const controls = this.#controls;
    if (!plan || !controls) return undefined;
    const wanted = new Map(plan.offers.map(({ name }) => [`${plan.prefix}/${name}`, name]));
    for (const [resource, { socket }] of this.#servers) {
      if (wanted.has(resource)) continue;
      socket.close();
      this.#servers.delete(resource);
      status.log.info({ resource }, "withdrawn");
    }

    const problems: string[] = [];
    for (const [resource, name] of wanted) {
      if (controls.signal.aborted) return undefined;
      const server = this.#servers.get(resource) ?? new ResourceServer(resource, name, this.parts, controls.requeue);
      this.#servers.set(resource, server);
      const problem = await server.serve();
      if (problem) problems.push(problem);
    }
    reportProblems(status, "kubelet", problems);
    const watched = [...this.#servers.values()].filter((server) => server.watched);
    readiness.noteRegistered(watched.map(({ name }) => name));
    return watched.length < wanted.size ? now() + RETRY_MS : undefined;
  }

  async stop(): Promise<void> {
    const servers = [...this.#servers.values()];
    const registered = servers.filter(({ watched }) => watched).map(({ resource }) => resource);
    for (const { socket } of servers) socket.close();
    await this.#withdrawFromScheduler(registered);
  }

  /**
   * The kubelet fails every new pod of a resource from the moment that its socket closes, but tells the scheduler only
   * in its next status report, up to ten seconds later. A Deployment would lose pod after pod meanwhile. So the plugin
   * writes what that report would say. The kubelet puts the count back once the next plugin has registered.
   */
  async #withdrawFromScheduler(resources: readonly string[]): Promise<void> {
    const { client, node, status } = this.parts;
    if (!client || resources.length === 0) return;
    const allocatable = Object.fromEntries(resources.map((resource) => [resource, "0"]));
    const details = { body: { status: { allocatable } }, signal: AbortSignal.timeout(WITHDRAW_TIMEOUT_MS) };
    try {
      await client.request("PATCH", `/api/v1/nodes/${node}/status`, details);
    } catch (error) {
      status.log.warn(
        `cannot tell the scheduler of the stop, so new pods may fail for ten seconds: ${messageOf(error)}`,
      );
    }
  }
}

/** One offered name as the kubelet sees it, on a socket of its own. */
class ResourceServer {
  readonly socket: PluginSocket;
  readonly #watchers = new Set<Writable>();
  #sent = "";
  #unwatchedSince: number | undefined;
  #isOverdue = false;

  constructor(
    /** `hwlabel/zigbee` */
    readonly resource: string,
    readonly name: string,
    private readonly parts: DevicePluginParts,
    private readonly onChange: () => void,
  ) {
    this.socket = new PluginSocket({
      folder: parts.socketFolder,
      info: { type: "DevicePlugin", name: resource, supportedVersions: ["v1beta1"] },
      services: [this.#service()],
      status: parts.status,
      onChange,
    });
  }

  get watched(): boolean {
    return this.#watchers.size > 0;
  }

  /** Opens the socket, and opens it anew if the kubelet ignores it for long. Returns what is wrong, if anything is. */
  async serve(): Promise<string | undefined> {
    const now = this.parts.now();
    this.announce();
    this.#unwatchedSince = this.watched ? undefined : (this.#unwatchedSince ?? now);
    if (this.#unwatchedSince === undefined) this.#isOverdue = false;
    else if (now - this.#unwatchedSince >= UNWATCHED_MS) {
      this.#isOverdue = true;
      this.#unwatchedSince = now;
      this.socket.close();
    }
    const failure = await this.socket.open();
    return failure ?? (this.#isOverdue ? describeMissingKubelet(this.resource, this.parts.socketFolder) : undefined);
  }

  /** Tells the kubelet, if anything has changed. */
  announce(): void {
    const list = this.#list();
    const text = JSON.stringify(list);
    if (text === this.#sent) return;
    this.#sent = text;
    for (const watcher of this.#watchers) watcher.write(list);
    const healthy = list.devices.filter(({ health }) => health === "Healthy").length;
    const unhealthy = list.devices.length - healthy;
    this.parts.status.log.info({ resource: this.resource, healthy, unhealthy }, "offering");
  }

  /** An absent device stays in the list: one that is left out goes on reading Healthy in its pod's status. */
  #list(): { devices: { id: string; health: string }[] } {
    const shares = sharesNamed(this.parts.controller.plan, this.name);
    return { devices: shares.map(({ id, available }) => ({ id, health: available ? "Healthy" : "Unhealthy" })) };
  }

  #service(): Implementation {
    const { allocator } = this.parts;
    return implement(DevicePlugin, {
      getDevicePluginOptions: () => ({ preStartRequired: true, getPreferredAllocationAvailable: true }),
      listAndWatch: (stream) => {
        this.#watchers.add(stream);
        stream.once("cancelled", () => {
          this.#watchers.delete(stream);
          this.onChange();
        });
        stream.write(this.#list());
        this.onChange();
      },
      getPreferredAllocation: ({ containers }) => ({
        containers: containers.map(({ available, required, count }) => ({
          ids: preferredShares(available, required, count),
        })),
      }),
      allocate: async ({ containers }) => {
        await allocator.refresh();
        const edits: ContainerEdits[] = [];
        for (const { ids } of containers)
          await this.#ifOwn(ids, async () => {
            await allocator.allocate(ids.map((id) => ({ id })));
            edits.push(allocator.editsFor(ids));
          });
        return {
          containers: edits.map(({ devices, mounts }) => ({
            devices: devices.map((device) => ({ ...device, permissions: "rw" })),
            mounts: mounts.map((mount) => ({ ...mount, readOnly: true })),
          })),
        };
      },
      preStartContainer: async ({ ids }) => {
        await allocator.refresh();
        await this.#ifOwn(ids, () => allocator.check(ids));
        return {};
      },
    });
  }

  async #ifOwn(ids: readonly string[], work: () => unknown): Promise<void> {
    const { controller, status } = this.parts;
    try {
      const shares = ids.map((id) => controller.plan?.shares.get(id));
      const moved = shares.find((share) => share && share.resource !== this.resource);
      if (moved) throw new Failure(`${this.resource}: the device is offered as ${moved.resource} instead`);
      await work();
      status.logOnce(`refusal ${this.resource}`, "warn", []);
    } catch (error) {
      status.logOnce(`refusal ${this.resource}`, "warn", [`kept a container from starting: ${messageOf(error)}`]);
      throw error;
    }
  }
}

/** Picks shares of different devices, and of those the least busy. Left to itself, the kubelet may give two of one. */
export function preferredShares(available: readonly string[], required: readonly string[], count: number): string[] {
  const deviceOf = (id: string): string => keyOfShare(id) ?? id;
  const requiredIds = new Set(required);
  const requiredByDevice = groupBy(required, deviceOf);
  const free = available.filter((id) => !requiredIds.has(id)).sort(compareText);

  // Each round takes one more share of every device, beginning with the device that has the most left.
  const candidates = [...groupBy(free, deviceOf)].flatMap(([device, ids]) => {
    const firstRound = requiredByDevice.get(device)?.length ?? 0;
    return ids.map((id, index) => ({ id, round: firstRound + index, left: ids.length - index }));
  });
  candidates.sort((a, b) => a.round - b.round || b.left - a.left);
  return [...required, ...candidates.slice(0, Math.max(0, count - required.length)).map(({ id }) => id)];
}
