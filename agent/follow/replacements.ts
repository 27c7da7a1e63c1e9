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
