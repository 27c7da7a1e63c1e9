import type { Writable } from "node:stream";
import type { Allocator } from "../allocation/allocator.ts";
import { DRAResourceHealth, HealthList_Health } from "../api/dra_health_pb.ts";
import type { DeviceState } from "../device-state.ts";
import { implement } from "../grpc/grpc.ts";

// The kubelet takes a device's health to be unknown after 30 seconds without news.
const REPEAT_MS = 20_000;

/** Streams the health of the shares that claims hold. The kubelet shows it in their pods' status. */
export class HealthService {
  readonly #watchers = new Set<Writable>();
  #sent = "";
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly parts: { readonly deviceState: DeviceState; readonly allocator: Allocator; readonly node: string },
  ) {}

  readonly service = implement(DRAResourceHealth, {
    nodeWatchResources: (stream) => {
      this.#watchers.add(stream);
      stream.once("cancelled", () => this.#watchers.delete(stream));
      this.#repeat();
    },
  });

  /** Tells the kubelet, if anything has changed. */
  readonly announce = (): void => {
    if (this.#watchers.size === 0) return;
    const { deviceState, allocator, node } = this.parts;
    const held = deviceState.allocations.all.filter(({ api }) => api === "dra");
    const states = held.map(({ id }) => ({ name: id, message: allocator.obstacle([id]) }));
    if (JSON.stringify(states) === this.#sent) return;
    this.#sent = JSON.stringify(states);
    const devices = states.map(({ name, message }) => ({
      device: { pool: node, name },
      health: message ? HealthList_Health.UNHEALTHY : HealthList_Health.HEALTHY,
      unixSeconds: BigInt(Math.floor(Date.now() / 1000)),
      message,
    }));
    for (const watcher of this.#watchers) watcher.write({ devices });
    this.stop();
    if (devices.length > 0) this.#timer = setTimeout(this.#repeat, REPEAT_MS).unref();
  };

  stop(): void {
    clearTimeout(this.#timer);
  }

  readonly #repeat = (): void => {
    this.#sent = "";
    this.announce();
  };
}
