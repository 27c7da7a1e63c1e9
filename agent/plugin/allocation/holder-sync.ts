import type { Controls, Output } from "../../core/daemon/output.ts";
import type { Status } from "../../core/telemetry/status.ts";
import type { DeviceState } from "../device-state.ts";
import type { Allocation } from "./allocations.ts";
import type { Share } from "./shares.ts";

const POLL_MS = 2000;
const NO_LIST =
  "the kubelet's pod-resources socket does not answer, so every holder is assumed to be still there; check the chart's kubeletDir, or --kubelet-dir";

/** Keeps the allocations in line with the kubelet's list. A pod's exit causes kernel events, so this runs soon after one. */
export class HolderSync implements Output {
  #answers = false;

  constructor(
    private readonly state: DeviceState,
    private readonly listAllocations: () => Promise<readonly Allocation[] | undefined>,
    private readonly parts: { readonly status: Status; readonly now: () => number },
  ) {}

  async start({ requeue }: Controls): Promise<void> {
    this.state.onChange(() => this.#awaitsHolders && requeue());
    await this.sync();
  }

  observe(): void {}

  async reconcile(): Promise<number | undefined> {
    const { allocations } = this.state;
    if (allocations.all.length > 0 || !allocations.listed) await this.sync();
    const soon = this.parts.now() + POLL_MS;
    const isKeptBack = ({ conflict, device }: Share): boolean => !!conflict || device.cause === "unconfirmed";
    if (this.#awaitsHolders || [...(this.state.shares?.values() ?? [])].some(isKeptBack)) return soon;
    return allocations.dueAt && Math.max(allocations.dueAt, soon);
  }

  async sync(): Promise<void> {
    const warnings: string[] = [];
    const listed = await this.listAllocations().catch(() => void warnings.push(NO_LIST));
    this.parts.status.logOnce("holders", "warn", warnings);
    this.#answers = !!listed;
    if (listed && this.state.allocations.reconcile(listed, this.parts.now())) this.state.publish();
  }

  /** The kubelet lists a new holder only after the plugin has answered it. */
  get #awaitsHolders(): boolean {
    return this.#answers && this.state.allocations.all.some(({ holders }) => !holders);
  }
}
