import type { Controls, Output } from "../core/daemon/output.ts";
import { Backoff } from "../core/kube/backoff.ts";
import type { Status } from "../core/telemetry/status.ts";
import { messageOf } from "../core/text/errors.ts";
import type { ListedShare } from "./allocation/allocations.ts";
import type { Controller } from "./controller.ts";
import type { Guard } from "./guard/guard.ts";
import { reportProblems } from "./problems.ts";

export interface HolderSyncParts {
  readonly controller: Controller;
  readonly guard: Pick<Guard, "containers">;
  /** Undefined while the kubelet knows of no pod. */
  readonly listShares: () => Promise<readonly ListedShare[] | undefined>;
  readonly status: Status;
  readonly now: () => number;
}

const POLL_MS = 2000;

/**
 * Keeps the allocations in line with the kubelet's list and with the containers that the guard sees. A pod's exit
 * causes kernel events, so this runs soon after one.
 */
export class HolderSync implements Output {
  readonly #retries = new Backoff();
  #answers = false;
  #lastRunning = "";

  constructor(private readonly parts: HolderSyncParts) {}

  async start({ requeue }: Controls): Promise<void> {
    this.parts.controller.onPlan(() => {
      const running = this.#runningShares().join();
      const hasChanged = running !== this.#lastRunning;
      this.#lastRunning = running;
      if (hasChanged || this.#awaitsHolders) requeue();
    });
    await this.sync();
  }

  observe(): void {}

  async reconcile(): Promise<number | undefined> {
    const { controller, now } = this.parts;
    const { allocations } = controller;
    const mayBeHeld = !allocations.listed || allocations.all.length > 0 || this.#runningShares().length > 0;
    if (mayBeHeld || this.#retries.failures > 0) await this.sync();

    const soon = now() + POLL_MS;
    const shares = [...(controller.plan?.shares.values() ?? [])];
    const isKeptBack = shares.some(({ problem, device }) => problem || device.problem?.cause === "unconfirmed");
    if (this.#awaitsHolders || isKeptBack) return soon;
    const dueAt = allocations.dueAt ?? this.#retries.retryAt;
    return dueAt === undefined ? undefined : Math.max(dueAt, soon);
  }

  async sync(): Promise<void> {
    const { controller, now } = this.parts;
    const listed = await this.#list();
    this.#answers = !!listed;
    if (listed && controller.allocations.reconcile([...listed, ...this.#unlisted(listed)], now())) controller.sync();
  }

  async #list(): Promise<readonly ListedShare[] | undefined> {
    const { listShares, status, now } = this.parts;
    try {
      const listed = await listShares();
      this.#retries.reset();
      reportProblems(status, "pod-resources", []);
      return listed;
    } catch (error) {
      this.#retries.fail(now());
      reportProblems(status, "pod-resources", [`every holder is assumed to be still there: ${messageOf(error)}`]);
      return undefined;
    }
  }

  /** The kubelet does not list an init container, whose share must stay held for as long as it runs. */
  #unlisted(listed: readonly ListedShare[]): ListedShare[] {
    const { allocations, plan } = this.parts.controller;
    const listedIds = new Set(listed.map(({ id }) => id));
    const resources = new Map(allocations.all.map(({ id, api, resource }) => [id, api === "dra" ? "" : resource]));
    const unlisted: ListedShare[] = [];
    for (const id of this.#runningShares()) {
      // An allocation lapses if its image takes long to pull. The container could only start under the current name.
      const current = allocations.api === "dra" ? undefined : plan?.shares.get(id)?.resource;
      const resource = resources.get(id) ?? current;
      // A claim needs none of this: the kubelet says when it ends.
      if (resource && !listedIds.has(id)) unlisted.push({ id, api: "device-plugin", resource });
    }
    return unlisted;
  }

  #runningShares(): string[] {
    return (this.parts.guard.containers ?? []).flatMap(({ shares }) => shares).sort();
  }

  /** The kubelet lists a new holder only after the plugin has answered it. */
  get #awaitsHolders(): boolean {
    return this.#answers && this.parts.controller.allocations.all.some(({ holders }) => !holders);
  }
}
