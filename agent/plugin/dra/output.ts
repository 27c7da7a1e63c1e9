import type { Controls, Output } from "../../core/daemon/output.ts";
import type { Sysfs } from "../../core/devices/sysfs.ts";
import type { ApiClient } from "../../core/kube/client.ts";
import type { SliceDevice } from "../../core/kube/types.ts";
import type { Status } from "../../core/telemetry/status.ts";
import { Failure, messageOf } from "../../core/text/errors.ts";
import type { Allocator } from "../allocation/allocator.ts";
import type { Staleness } from "../allocation/staleness.ts";
import type { DeviceState } from "../device-state.ts";
import { PluginSocket } from "../grpc/plugin-socket.ts";
import { listContainers } from "../grpc/pod-resources.ts";
import { CdiFolder } from "./cdi-folder.ts";
import { claimService } from "./claim-service.ts";
import { HealthService } from "./health-service.ts";
import { PreparedClaims } from "./prepared-claims.ts";
import { inOrderOfUse, sliceDevices, unread } from "./slice-devices.ts";
import { Slices } from "./slices.ts";
import { StartMarks } from "./start-marks.ts";

export interface DraParts {
  readonly deviceState: DeviceState;
  readonly allocator: Allocator;
  readonly staleness: Staleness;
  readonly client: ApiClient;
  readonly node: string;
  readonly socketFolder: string;
  readonly kubeletDir: string;
  readonly runDir: string;
  readonly cdiDir: string;
  readonly status: Status;
  readonly now: () => number;
}

const RETRY_MS = 5000;
const UNREGISTERED_MS = 30_000;

/** Serves the offered devices through Dynamic Resource Allocation: slices for the scheduler, claims for the kubelet. */
export class DraOutput implements Output {
  readonly #prepared: PreparedClaims;
  readonly #health: HealthService;
  /** By driver. */
  readonly #sockets = new Map<string, { readonly socket: PluginSocket; readonly since: number }>();
  #controls: Controls | undefined;
  #slices: Slices | undefined;

  constructor(private readonly parts: DraParts) {
    const marks = new StartMarks(`${parts.runDir}/started`);
    parts.staleness.lastStartOf = marks.lastStartOf;
    this.#prepared = new PreparedClaims({ ...parts, folder: new CdiFolder(parts.cdiDir), marks });
    this.#health = new HealthService(parts);
  }

  start(controls: Controls): void {
    this.#controls = controls;
    this.parts.deviceState.onChange(this.#prepared.writeSpecs);
    this.parts.deviceState.onChange(this.#health.announce);
    this.parts.deviceState.onChange(controls.requeue);
  }

  observe(): void {}

  async reconcile(): Promise<number | undefined> {
    const { deviceState, client, node, status, now } = this.parts;
    const [controls, { sysfs }] = [this.#controls, deviceState];
    if (!deviceState.shares || !controls || !sysfs) return undefined;
    if (this.#slices?.pool.driver !== deviceState.prefix) {
      this.#slices?.close();
      const { signal, requeue } = controls;
      this.#slices = new Slices(
        { driver: deviceState.prefix, node },
        { client, status, now, signal, onChange: requeue },
      );
    }
    const slices = this.#slices;
    if (!this.#prepared.upToDate) this.#prepared.writeSpecs();
    await this.#serveDrivers();
    const publishAt = await slices.publish(() => this.#wanted(slices.published, sysfs), deviceState.shares.size);
    if (deviceState.runtimeRefusal !== slices.cdi?.refusal) {
      deviceState.runtimeRefusal = slices.cdi?.refusal;
      deviceState.publish();
    }

    const registered = this.#sockets.get(slices.pool.driver)?.socket.registered ?? false;
    const serving = registered && slices.upToDate && !slices.cdi?.refusal && this.#prepared.upToDate;
    deviceState.noteRegistered(serving ? deviceState.offers.map(({ name }) => name) : []);
    if (registered && this.#prepared.upToDate) return publishAt;
    return Math.min(publishAt ?? Number.POSITIVE_INFINITY, now() + RETRY_MS);
  }

  stop(): void {
    this.#health.stop();
    for (const { socket } of this.#sockets.values()) socket.close();
  }

  #wanted(published: readonly SliceDevice[], sysfs: Sysfs): SliceDevice[] {
    const { offers, complete } = this.parts.deviceState;
    const shares = [...(this.parts.deviceState.shares?.values() ?? [])];
    const names = offers.map(({ name }) => name);
    return inOrderOfUse([...(complete ? [] : unread(published, shares, names)), ...sliceDevices(shares, sysfs)]);
  }

  /** After a change of the prefix the old driver stays while it has claims, since no pod of theirs could end without it. */
  async #serveDrivers(): Promise<void> {
    const { deviceState, status, socketFolder, now } = this.parts;
    const holding = deviceState.allocations.all.flatMap(({ claim, resource }) => (claim ? resource.split("/", 1) : []));
    const drivers = new Set([deviceState.prefix, ...holding]);
    const troubles: string[] = [];
    for (const [driver, { socket }] of this.#sockets) {
      if (drivers.has(driver)) continue;
      // The call that ended its last claim is still waiting for its answer.
      socket.retire();
      this.#sockets.delete(driver);
    }
    for (const driver of drivers) {
      if (this.#controls?.signal.aborted) return;
      const served = this.#sockets.get(driver) ?? { socket: this.#socketFor(driver), since: now() };
      this.#sockets.set(driver, served);
      if (!served.socket.registered && now() - served.since > UNREGISTERED_MS)
        troubles.push(
          `no kubelet has registered the driver ${driver}; is it running, and does it watch ${socketFolder}? Check the chart's kubeletDir, or --kubelet-dir`,
        );
      await served.socket
        .open()
        .catch((error: unknown) => troubles.push(`cannot serve ${driver}, and will keep trying: ${messageOf(error)}`));
    }
    status.logOnce("sockets", "error", troubles);
  }

  #socketFor(driver: string): PluginSocket {
    const { deviceState, allocator, client, node, kubeletDir, socketFolder, status } = this.parts;
    const getReady = async (): Promise<void> => {
      await allocator.refresh();
      if (driver !== deviceState.prefix) throw new Failure(`the driver ${driver} is now called ${deviceState.prefix}`);
      if (this.#slices?.cdi?.refusal) throw new Failure(this.#slices.cdi.refusal);
    };
    const service = claimService(
      { driver, node },
      { client, status, getReady, prepared: this.#prepared, listContainers: () => listContainers(kubeletDir) },
    );
    return new PluginSocket({
      folder: socketFolder,
      info: { type: "DRAPlugin", name: driver, supportedVersions: ["v1.DRAPlugin", "v1alpha1.DRAResourceHealth"] },
      services: [service, this.#health.service],
      status,
      onChange: this.#controls?.requeue,
    });
  }
}
