// What comes of an eviction: the room that the new pod needs, and what to do if it has no device either.
import { Backoff, type BackoffSteps } from "../core/kube/backoff.ts";
import { type Cluster, objectKey, type ReplacementPod } from "../core/scheduling/cluster/cluster.ts";
import type { PodFacts } from "../core/scheduling/cluster/pod-facts.ts";

interface Expected extends ReplacementPod {
  /** Its controller's pods that had a node at the eviction, or that have since been counted as a replacement. */
  readonly siblings: Set<string>;
  /** When the wait began: once the evicted pod had gone, or at an eviction that may not have happened. */
  since?: number;
}

// A controller that has made no pod by then has been scaled down, or deleted.
const MAX_WAIT_MS = 120_000;

/** Reserves an evicted pod's resources on each candidate node until its replacement has been scheduled. */
export class Replacements {
  #awaited: Expected[] = [];

  get waiting(): boolean {
    return this.#awaited.length > 0;
  }

  expect(cluster: Cluster, of: PodFacts, targets: readonly string[]): void {
    const siblings = [...(cluster.pods?.values() ?? [])].filter((pod) => isPlacedSibling(pod, of));
    this.#awaited.push({ of, targets, siblings: new Set([of.uid, ...siblings.map(({ uid }) => uid)]) });
  }

  /** For an eviction that did not happen, or no longer would. */
  forget(uid: string): void {
    this.#awaited = this.#awaited.filter(({ of }) => of.uid !== uid);
  }

  /** For an eviction that got no clear answer. */
  doubt(uid: string, now: number): void {
    for (const awaited of this.#awaited) if (awaited.of.uid === uid) awaited.since = now;
  }

  /** Returns the replacements that have not been scheduled yet. */
  update({ pods }: Cluster, now: number): readonly ReplacementPod[] {
    const owners = new Set(this.#awaited.map(({ of }) => of.origin.owner));
    const ownersPods = [...(pods?.values() ?? [])].filter(({ origin }) => owners.has(origin.owner));
    this.#awaited = this.#awaited.filter((awaited, _, all) => {
      const { of, siblings } = awaited;
      const old = pods?.get(objectKey(of));
      const isRunning = old?.uid === of.uid && !old.terminating;
      const replacement = !isRunning && ownersPods.find((pod) => isPlacedSibling(pod, of) && !siblings.has(pod.uid));
      if (replacement) for (const other of all) other.siblings.add(replacement.uid);
      if (old?.uid !== of.uid) awaited.since ??= now;
      return !replacement && now < (awaited.since ?? now) + MAX_WAIT_MS;
    });
    return this.#awaited.map(({ of, targets }) => ({ of, targets }));
  }
}

function isPlacedSibling(pod: PodFacts, of: PodFacts): boolean {
  return pod.origin.owner === of.origin.owner && pod.nodeName !== undefined;
}

/** An eviction that did not help, and that holds back the next ones. */
export interface FailedEviction {
  readonly evicted: string;
  readonly replacement: string;
  readonly retryAt: number;
}

interface Eviction {
  readonly evicted: string;
  /** The UIDs of the owner's pods at the time. Any other pod is a replacement. */
  readonly existing: ReadonlySet<string>;
  /** Each eviction counts as a failure in advance, which only has an effect if its replacement is stranded too. */
  readonly backoff: Backoff;
}

const OWNER_STEPS: BackoffSteps = { firstMs: 2 * 60_000, ceilingMs: 30 * 60_000, jitter: false };
// After its back-off, an eviction is remembered this long, so that another failure doubles the wait.
const REMEMBER_MS = 10 * 60_000;

/** Holds back the evictions of an owner whose new pod is stranded just as the evicted one was. */
export class OwnerBackoff {
  readonly #latest = new Map<string, Eviction>();

  record({ pods }: Cluster, evicted: PodFacts, now: number): void {
    for (const [key, { backoff }] of this.#latest) if (!backoff.isWaiting(now - REMEMBER_MS)) this.#latest.delete(key);
    const previous = this.#latest.get(keyOf(evicted));
    const backoff = previous?.backoff ?? new Backoff(OWNER_STEPS);
    if (!backoff.isWaiting(now)) {
      // A sibling of the pod that was evicted before is no sign that the earlier eviction failed.
      if (previous?.existing.has(evicted.uid)) backoff.reset();
      backoff.fail(now);
    }
    const siblings = [...(pods?.values() ?? [])].filter(({ origin }) => origin.owner === evicted.origin.owner);
    const existing = new Set([evicted, ...siblings].map(({ uid }) => uid));
    this.#latest.set(keyOf(evicted), { evicted: evicted.name, existing, backoff });
  }

  /** What holds back the eviction of `pod`, given all the pods that are waiting for one. */
  check(pod: PodFacts, waiting: readonly PodFacts[], now: number): FailedEviction | undefined {
    for (const other of waiting.filter(({ origin }) => origin.owner === pod.origin.owner)) {
      const latest = this.#latest.get(keyOf(other));
      if (!latest?.backoff.isWaiting(now) || latest.existing.has(other.uid)) continue;
      return { evicted: latest.evicted, replacement: other.name, retryAt: latest.backoff.retryAt ?? now };
    }
    return undefined;
  }
}

/** A replacement that loses its device on another node is a new move, and not a failure. */
function keyOf({ origin, nodeName }: PodFacts): string {
  return `${origin.owner}/${nodeName}`;
}
