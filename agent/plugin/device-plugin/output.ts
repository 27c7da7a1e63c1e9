import type { Controls, Output } from "../../core/daemon/output.ts";
import { messageOf } from "../../core/text/errors.ts";
import { ResourceServer, type ResourceServerParts } from "./resource-server.ts";

const RETRY_MS = 5000;
// A kubelet that has restarted is back within seconds. One that has only lost its stream waits for a new socket.
const UNWATCHED_MS = 30_000;

/** Keeps a resource registered with the kubelet for each offered name. */
export class DevicePluginOutput implements Output {
  readonly #resources = new Map<string, ResourceServer>();
  readonly #unwatchedSince = new WeakMap<ResourceServer, number>();
  #requeue = (): void => {};
  #stopped = false;

  constructor(private readonly parts: ResourceServerParts & { readonly now: () => number }) {}

  start({ requeue }: Controls): void {
    this.#requeue = requeue;
    this.parts.deviceState.onChange(() => {
      for (const resource of this.#resources.values()) resource.announce();
    });
  }

  observe(): void {}

  async reconcile(): Promise<number | undefined> {
    const { deviceState, status, now } = this.parts;
    if (!deviceState.shares) return undefined;
    const wanted = new Map(deviceState.offers.map(({ name }) => [`${deviceState.prefix}/${name}`, name]));
    for (const [resource, { socket }] of this.#resources) {
      if (wanted.has(resource)) continue;
      socket.close();
      this.#resources.delete(resource);
      status.log.info({ resource }, "withdrawn");
    }
    const failures: string[] = [];
    for (const [resource, name] of wanted)
      await this.#serve(resource, name).catch((error: unknown) =>
        failures.push(`cannot serve ${resource}, and will keep trying: ${messageOf(error)}`),
      );
    status.logOnce("sockets", "error", failures);
    const watched = [...this.#resources.values()].filter((resource) => resource.watched);
    deviceState.noteRegistered(watched.map(({ name }) => name));
    return watched.length < wanted.size ? now() + RETRY_MS : undefined;
  }

  stop(): void {
    this.#stopped = true;
    for (const { socket } of this.#resources.values()) socket.close();
  }

  async #serve(resource: string, name: string): Promise<void> {
    if (this.#stopped) return;
    const { status, now, socketFolder } = this.parts;
    const served = this.#resources.get(resource) ?? new ResourceServer(resource, name, this.parts, this.#requeue);
    this.#resources.set(resource, served);
    served.announce();
    const since = this.#unwatchedSince.get(served) ?? now();
    if (served.watched) {
      this.#unwatchedSince.delete(served);
      status.logOnce(`unwatched ${resource}`, "warn", []);
    } else if (now() - since < UNWATCHED_MS) this.#unwatchedSince.set(served, since);
    else {
      const message = `no kubelet has asked for ${resource}; is it running, and does it watch ${socketFolder}? Check the chart's kubeletDir, or --kubelet-dir`;
      status.logOnce(`unwatched ${resource}`, "warn", [message]);
      this.#unwatchedSince.delete(served);
      served.socket.close();
    }
    await served.socket.open();
  }
}
