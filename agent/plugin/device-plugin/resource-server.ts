import type { Writable } from "node:stream";
import type { Status } from "../../core/telemetry/status.ts";
import { Failure, messageOf } from "../../core/text/errors.ts";
import type { Allocator } from "../allocation/allocator.ts";
import { DevicePlugin } from "../api/device_plugin_pb.ts";
import type { ContainerEdits } from "../container/container-edits.ts";
import type { DeviceState } from "../device-state.ts";
import { type Implementation, implement } from "../grpc/grpc.ts";
import { PluginSocket } from "../grpc/plugin-socket.ts";
import { preferredShares } from "./preference.ts";

export interface ResourceServerParts {
  readonly deviceState: DeviceState;
  readonly allocator: Allocator;
  readonly socketFolder: string;
  readonly status: Status;
}

/** One offered name as the kubelet sees it: an extended resource, on a socket of its own. */
export class ResourceServer {
  readonly socket: PluginSocket;
  readonly #watchers = new Set<Writable>();
  #sent = "";

  constructor(
    /** `hwlabel/zigbee` */
    readonly resource: string,
    readonly name: string,
    private readonly parts: ResourceServerParts,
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

  /** Tells the kubelet, if anything has changed. */
  announce(): void {
    const list = this.#list();
    if (JSON.stringify(list) === this.#sent) return;
    this.#sent = JSON.stringify(list);
    for (const watcher of this.#watchers) watcher.write(list);
    const healthy = list.devices.filter(({ health }) => health === "Healthy").length;
    this.parts.status.log.info(
      { resource: this.resource, healthy, unhealthy: list.devices.length - healthy },
      "offering",
    );
  }

  /** An absent device stays in the list: one that is left out goes on reading Healthy in its pod's status. */
  #list(): { devices: { id: string; health: string }[] } {
    const shares = this.parts.deviceState.sharesNamed(this.name);
    return { devices: shares.map(({ id, available }) => ({ id, health: available ? "Healthy" : "Unhealthy" })) };
  }

  #service(): Implementation {
    const { allocator } = this.parts;
    return implement(DevicePlugin, {
      getDevicePluginOptions: () => ({ preStartRequired: true, getPreferredAllocationAvailable: true }),
      listAndWatch: (stream) => {
        this.#watchers.add(stream);
        stream.once("cancelled", () => this.#watchers.delete(stream) && this.onChange());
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
        await this.#ifOwn(ids, () => allocator.checkStart(ids));
        return {};
      },
    });
  }

  async #ifOwn(ids: readonly string[], work: () => Promise<void> | void): Promise<void> {
    const { deviceState, status } = this.parts;
    try {
      const moved = ids
        .map((id) => deviceState.shares?.get(id))
        .find((share) => share && share.resource !== this.resource);
      if (moved) throw new Failure(`${this.resource}: the device is offered as ${moved.resource} instead`);
      await work();
      status.logOnce(`refusal ${this.resource}`, "warn", []);
    } catch (error) {
      status.logOnce(`refusal ${this.resource}`, "warn", [`kept a container from starting: ${messageOf(error)}`]);
      throw error;
    }
  }
}
