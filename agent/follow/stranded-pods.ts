import { setImmediate as nextTurn } from "node:timers/promises";
import { Backoff, type BackoffSteps } from "../core/kube/backoff.ts";
import type { Cluster } from "../core/scheduling/cluster/cluster.ts";
import type { PodFacts } from "../core/scheduling/cluster/pod-facts.ts";
import { type Blocker, decideEviction, type EvictionDecision } from "../core/scheduling/eviction.ts";
import { isCertain, lossOf } from "../core/scheduling/loss/loss.ts";

/** A pod that may have lost its device. */
export interface StrandedPod {
  pod: PodFacts;
  /** A node that its replacement could run on; absent if it must stay. */
  target?: string;
  /** Why it must stay. Each cause gets one Event. */
  stay?: { readonly cause: string; readonly reason: string };
  /** When to evict it, or to say why not. */
  dueAt: number;
  /** Of the requests that evict it or record its Event. */
  readonly retries: Backoff;
  /** The causes that it has had an Event for. */
  reported: readonly string[];
}

export const NEVER = Number.POSITIVE_INFINITY;

/** The causes that usually pass soon, and how much longer than the delay their Event waits. */
const EVENT_WAIT_MS: Partial<Record<Blocker["cause"], number>> = {
  // A device that is being carried to another node is on none for a moment.
  "no-device": 10_000,
  // A pod that has just been made waits for the scheduler for a moment.
  rival: 10_000,
  // The agent's removal grace is 15 s by default, and the kubelet reports its resources every 10 s.
  unconfirmed: 60_000,
};
const RETRY_STEPS: BackoffSteps = { firstMs: 2000, ceilingMs: 60_000 };
const SLICE_MS = 20;
const MAX_REVIEW_MS = 3000;

/** The stranded pods, and for how long each one's decision has held. */
export class StrandedPods {
  readonly #pods = new Map<string, StrandedPod>();
  /** What a review that ran out of time has left for the next. */
  #unjudged = new Set<string>();

  constructor(private readonly delayMs: number) {}

  get complete(): boolean {
    return this.#unjudged.size === 0;
  }

  get movable(): PodFacts[] {
    return [...this.#pods.values()].filter(({ target }) => target).map(({ pod }) => pod);
  }

  get counts(): { stranded: number; movable: number } {
    return { stranded: this.#pods.size, movable: this.movable.length };
  }

  /** Judges in slices, between which signals and watches are served. Returns the UIDs that are no longer stranded. */
  async review(cluster: Cluster, pods: readonly PodFacts[], stop: AbortSignal): Promise<string[]> {
    const began = performance.now();
    const uids = new Set(pods.map(({ uid }) => uid));
    const closed = [...this.#pods.keys()].filter((uid) => !uids.has(uid));
    const queue = this.complete ? pods : pods.filter(({ uid }) => this.#unjudged.has(uid));
    this.#unjudged = new Set();
    const expected = new Set(cluster.expected?.map(({ of }) => of.uid));
    let pausedAt = began;
    for (const [index, pod] of queue.entries()) {
      if (performance.now() > pausedAt + SLICE_MS) {
        await nextTurn();
        pausedAt = performance.now();
        if (stop.aborted || pausedAt > began + MAX_REVIEW_MS) {
          this.#unjudged = new Set(queue.slice(index).map(({ uid }) => uid));
          break;
        }
      }
      // After a dry run's eviction, or one with no clear answer, a pod would find its own replacement in its way.
      const loss = expected.has(pod.uid) ? lossOf(cluster, pod) : undefined;
      if (loss && isCertain(loss)) continue;
      const decision = decideEviction(cluster, pod, 1);
      if (decision) this.#note(pod, decision, began);
      else if (this.#pods.has(pod.uid)) closed.push(pod.uid);
    }
    for (const uid of closed) this.#pods.delete(uid);
    return closed;
  }

  /** The longest overdue of the pods to move, or of those that stay. */
  due(kind: "target" | "stay", now: number): StrandedPod | undefined {
    let first: StrandedPod | undefined;
    for (const each of this.#pods.values()) {
      if (each[kind] && each.dueAt <= now && each.dueAt < (first?.dueAt ?? NEVER)) first = each;
    }
    return first;
  }

  #note(pod: PodFacts, { loss, targets, blockers: [blocker] }: EvictionDecision, now: number): void {
    const old = this.#pods.get(pod.uid);
    const sentences = [!loss.doubt && `${loss.summary}.`, blocker?.message, blocker?.remedy];
    const stay = blocker && { cause: blocker.cause, reason: sentences.filter(Boolean).join(" ") };
    const target = targets[0]?.name;
    if (old && old.stay?.cause === stay?.cause) {
      Object.assign(old, { pod, target, stay });
      return;
    }
    const reported = old?.reported ?? [];
    const waitMs = this.delayMs + ((stay && EVENT_WAIT_MS[stay.cause]) ?? 0);
    const dueAt = stay && reported.includes(stay.cause) ? NEVER : now + waitMs;
    this.#pods.set(pod.uid, { pod, target, stay, dueAt, retries: new Backoff(RETRY_STEPS), reported });
  }
}
