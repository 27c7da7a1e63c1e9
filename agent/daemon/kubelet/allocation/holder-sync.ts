import type { Status } from "../../../telemetry/status.ts";
import type { Output } from "../../output.ts";
import type { DeviceState } from "../device-state.ts";
import type { Allocation } from "./allocations.ts";

const POLL_MS = 2000;
const NO_LIST = "the kubelet's pod-resources socket does not answer, so every holder is assumed to be still there";

/** Keeps the allocations in line with the kubelet's list. A pod's exit causes kernel events, so this runs soon after one. */
export class HolderSync implements Output {
  constructor(
    private readonly state: DeviceState,
    private readonly listAllocations: () => Promise<readonly Allocation[] | undefined>,
    private readonly parts: { readonly status: Status; readonly now: () => number },
  ) {}

  readonly start = (): Promise<void> => this.sync();

  observe(): void {}

  async reconcile(): Promise<number | undefined> {
    const { allocations } = this.state;
    if (allocations.all.length > 0) await this.sync();
    const soon = this.parts.now() + POLL_MS;
    if ([...(this.state.shares?.values() ?? [])].some(({ conflict }) => conflict)) return soon;
    return allocations.dueAt && Math.max(allocations.dueAt, soon);
  }

  async sync(): Promise<void> {
    const warnings: string[] = [];
    const listed = await this.listAllocations().catch(() => void warnings.push(NO_LIST));
    this.parts.status.logOnce("holders", "warn", warnings);
    if (listed && this.state.allocations.reconcile(listed, this.parts.now())) this.state.publish();
  }
}
