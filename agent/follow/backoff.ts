import type { Cluster } from "../core/scheduling/cluster/cluster.ts";
import type { PodFacts } from "../core/scheduling/cluster/pod-facts.ts";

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
  /** How many evictions in a row, before this one, did not help. */
  readonly failures: number;
  readonly retryAt: number;
}

const FIRST_BACKOFF_MS = 2 * 60_000;
const MAX_BACKOFF_MS = 30 * 60_000;
// After its back-off, an eviction is remembered this long, so that another failure doubles the wait.
const REMEMBER_MS = 10 * 60_000;

/** Holds back the evictions of an owner whose new pod is stranded just as the evicted one was. */
export class OwnerBackoff {
  readonly #latest = new Map<string, Eviction>();

  record({ pods }: Cluster, evictee: PodFacts, now: number): void {
    for (const [key, { retryAt }] of this.#latest) if (now > retryAt + REMEMBER_MS) this.#latest.delete(key);
    const { name, uid, origin } = evictee;
    const previous = this.#latest.get(keyOf(evictee));
    const failures = previous ? previous.failures + Number(!previous.existing.has(uid)) : 0;
    const siblings = [...(pods?.values() ?? [])].filter((other) => other.origin.owner === origin.owner);
    this.#latest.set(keyOf(evictee), {
      evicted: name,
      existing: new Set([uid, ...siblings.map((other) => other.uid)]),
      failures,
      retryAt: now + Math.min(MAX_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** failures),
    });
  }

  /** What holds back the eviction of `pod`, given all the pods that are waiting for one. */
  check(pod: PodFacts, waiting: readonly PodFacts[], now: number): FailedEviction | undefined {
    for (const other of waiting) {
      const latest = other.origin.owner === pod.origin.owner && this.#latest.get(keyOf(other));
      if (!latest || now >= latest.retryAt || latest.existing.has(other.uid)) continue;
      return { evicted: latest.evicted, replacement: other.name, retryAt: latest.retryAt };
    }
    return undefined;
  }
}

/** A replacement that loses its device on another node is a new move, and not a failure. */
function keyOf({ origin, nodeName }: PodFacts): string {
  return `${origin.owner}/${nodeName}`;
}
