// Serves the plan through Dynamic Resource Allocation: slices for the scheduler, and claims and health for the kubelet.

import type { Writable } from "node:stream";
import type { Controls, Output } from "../../core/daemon/output.ts";
import { whyUnusable } from "../allocator.ts";
import { DRAResourceHealth, HealthList_Health } from "../api/dra_health_pb.ts";
import type { DeviceNodes } from "../container/device-nodes.ts";
import type { AppliedPlan } from "../controller.ts";
import { type Implementation, implement } from "../grpc/grpc.ts";
import { describeMissingKubelet, PluginSocket } from "../grpc/plugin-socket.ts";
import { reportProblems } from "../problems.ts";
import type { Readiness } from "../telemetry.ts";
import { type ClaimServiceParts, claimService } from "./claims.ts";
import { sliceDevices } from "./slice-plan.ts";
import { Slices } from "./slices.ts";

export interface DraParts extends ClaimServiceParts {
  readonly nodes: DeviceNodes;
  readonly readiness: Readiness;
  readonly node: string;
  readonly socketFolder: string;
  readonly now: () => number;
}

const RETRY_MS = 5000;
const UNREGISTERED_MS = 30_000;
// Both have the same messages. The kubelet deprecates the second in 1.37, and before that knows no other.
const HEALTH_SERVICES = ["v1.DRAResourceHealth", "v1alpha1.DRAResourceHealth"];
// The kubelet takes a device's health to be unknown after 30 seconds without news.
const HEALTH_REPEAT_MS = 20_000;

export class DraOutput implements Output {
  readonly #health: HealthService;
  /** By driver. */
  readonly #sockets = new Map<string, { readonly socket: PluginSocket; readonly since: number }>();
  #controls: Controls | undefined;
  #slices: Slices | undefined;

  constructor(private readonly parts: DraParts) {
    this.#health = new HealthService(parts);
  }

  start(controls: Controls): void {
    this.#controls = controls;
    this.parts.controller.onPlan(() => {
      this.#health.announce();
      controls.requeue();
    });
  }

  observe(): void {}

  async reconcile(): Promise<number | undefined> {
    const { controller, claimSpecs, readiness, now } = this.parts;
    const { plan } = controller;
    if (!plan || !this.#controls) return undefined;
    if (!claimSpecs.upToDate) claimSpecs.write(plan);
    const slices = this.#slicesOf(plan.prefix, this.#controls);
    await this.#serveDrivers(plan, this.#controls);
    // The plan may change while the slices wait for the API server.
    const wanted = () => sliceDevices(controller.plan ?? plan, slices.published);
    const publishAt = await slices.publish(wanted, plan.shares.size);
    controller.observeRuntime(slices.cdi?.refusal);

    const isRegistered = this.#sockets.get(plan.prefix)?.socket.registered ?? false;
    const isServing = isRegistered && slices.upToDate && !slices.cdi?.refusal && claimSpecs.upToDate;
    readiness.noteRegistered(isServing ? plan.offers.map(({ name }) => name) : []);
    if (isRegistered && claimSpecs.upToDate) return publishAt;
    return Math.min(publishAt ?? Number.POSITIVE_INFINITY, now() + RETRY_MS);
  }

  stop(): void {
    this.#health.stop();
    for (const { socket } of this.#sockets.values()) socket.close();
  }

  #slicesOf(driver: string, { signal, requeue }: Controls): Slices {
    const { client, node, status, now } = this.parts;
    if (this.#slices?.pool.driver !== driver) {
      this.#slices?.close();
      this.#slices = new Slices({ driver, node }, { client, status, now, signal, onChange: requeue });
    }
    return this.#slices;
  }

  /** After a change of the prefix the old driver stays while it has claims, since no pod of theirs could end without it. */
  async #serveDrivers({ prefix, allocations }: AppliedPlan, { signal, requeue }: Controls): Promise<void> {
    const { status, socketFolder, now } = this.parts;
    const holding = allocations.filter(({ claim }) => claim).flatMap(({ resource }) => resource.split("/", 1));
    const drivers = new Set([prefix, ...holding]);
    for (const [driver, { socket }] of this.#sockets) {
      if (drivers.has(driver)) continue;
      // The call that ended its last claim is still waiting for its answer.
      socket.retire();
      this.#sockets.delete(driver);
    }

    const problems: string[] = [];
    for (const driver of drivers) {
      if (signal.aborted) return;
      const served = this.#sockets.get(driver) ?? { socket: this.#socketFor(driver, requeue), since: now() };
      this.#sockets.set(driver, served);
      const failure = await served.socket.open();
      if (failure) problems.push(failure);
      else if (!served.socket.registered && now() - served.since > UNREGISTERED_MS)
        problems.push(describeMissingKubelet(`the driver ${driver}`, socketFolder));
    }
    reportProblems(status, "kubelet", problems);
  }

  #socketFor(driver: string, onChange: () => void): PluginSocket {
    const { node, socketFolder, status } = this.parts;
    return new PluginSocket({
      folder: socketFolder,
      info: { type: "DRAPlugin", name: driver, supportedVersions: ["v1.DRAPlugin", ...HEALTH_SERVICES] },
      services: [
        claimService({ driver, node }, this.parts),
        ...HEALTH_SERVICES.map((name) => this.#health.serve(name)),
      ],
      status,
      onChange,
    });
  }
}

/** Streams the health of the shares that claims hold. The kubelet shows it in their pods' status. */
class HealthService {
  readonly #watchers = new Set<Writable>();
  #sent = "";
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly parts: Pick<DraParts, "controller" | "nodes" | "node">) {}

  serve(serviceName: string): Implementation {
    return implement(
      DRAResourceHealth,
      {
        nodeWatchResources: (stream) => {
          this.#watchers.add(stream);
          stream.once("cancelled", () => this.#watchers.delete(stream));
          this.#repeat();
        },
      },
      serviceName,
    );
  }

  /** Tells the kubelet, if anything has changed. */
  announce(): void {
    const { controller, nodes, node } = this.parts;
    const { plan } = controller;
    if (!plan || this.#watchers.size === 0) return;
    const held = plan.allocations.filter(({ api }) => api === "dra");
    const reasons = [...new Map(held.map((allocation) => [allocation.id, whyUnusable(plan, allocation, nodes)]))];
    if (JSON.stringify(reasons) === this.#sent) return;
    this.#sent = JSON.stringify(reasons);
    const devices = reasons.map(([name, message]) => ({
      device: { pool: node, name },
      health: message ? HealthList_Health.UNHEALTHY : HealthList_Health.HEALTHY,
      unixSeconds: BigInt(Math.floor(Date.now() / 1000)),
      message,
    }));
    for (const watcher of this.#watchers) watcher.write({ devices });
    this.stop();
    if (devices.length > 0) this.#timer = setTimeout(() => this.#repeat(), HEALTH_REPEAT_MS).unref();
  }

  stop(): void {
    clearTimeout(this.#timer);
  }

  #repeat(): void {
    this.#sent = "";
    this.announce();
  }
}
