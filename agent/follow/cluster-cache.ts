import { ApiError } from "../core/kube/api-error.ts";
import type { ApiClient } from "../core/kube/client.ts";
import { Informer } from "../core/kube/informer.ts";
import type { Metadata } from "../core/kube/types.ts";
import { type Cluster, KINDS, type Kind, objectKey, SOURCES } from "../core/scheduling/cluster/cluster.ts";
import { createInterner } from "../core/scheduling/cluster/intern.ts";
import type { Log } from "../core/telemetry/logger.ts";
import { messageOf } from "../core/text/errors.ts";
import { PendingChanges } from "./pending-changes.ts";

type KindInformer = Informer<{ readonly metadata: Metadata }, unknown>;

const ESSENTIAL: readonly Kind[] = ["nodes", "pods"];

/** The cluster as the watches show it. A kind that cannot be read is left out, and only the pods that need it wait. */
export class ClusterCache {
  readonly changes = new PendingChanges();
  readonly #informers = new Map<Kind, KindInformer>();
  /** The last failure of each kind that has not been read since. */
  readonly #failures = new Map<Kind, string>();

  constructor(
    client: ApiClient,
    private readonly prefix: string,
    private readonly log: Log,
  ) {
    for (const kind of KINDS) {
      const [{ path, query, keep }, intern] = [SOURCES[kind], createInterner()];
      const collection = { path, query, keep: (item: object) => keep(item, intern) };
      this.#informers.set(kind, new Informer(client, { ...collection, keyOf: ({ metadata }) => objectKey(metadata) }));
    }
  }

  get ready(): boolean {
    return [...this.#informers].every(
      ([kind, { current }]) => current || (this.#failures.has(kind) && !ESSENTIAL.includes(kind)),
    );
  }

  async run(stop: AbortSignal): Promise<void> {
    const watch = ([kind, informer]: [Kind, KindInformer]): Promise<void> => {
      const onChange = (): void => {
        this.changes.add(performance.now());
        this.#failures.delete(kind);
      };
      return informer.run({ onChange, onError: (error) => this.#report(kind, error) }, stop);
    };
    await Promise.all([...this.#informers].map(watch));
  }

  /** A copy, which the watches do not change while it is judged. */
  snapshot(): Cluster {
    const read = [...this.#informers]
      .filter(([, { current }]) => current)
      .map(([kind, { items }]) => [kind, new Map(items)]);
    return { prefix: this.prefix, nodes: new Map(), ...Object.fromEntries(read) };
  }

  #report(kind: Kind, error: unknown): void {
    const about = { kind, error: messageOf(error) };
    const isNew = this.#failures.get(kind) !== about.error;
    this.#failures.set(kind, about.error);
    if (!isNew) return;
    this.changes.add(performance.now());
    const status = error instanceof ApiError ? error.status : undefined;
    if (status === 403) {
      const effect = ESSENTIAL.includes(kind) ? "nothing is evicted" : "pods that depend on them are not evicted";
      this.log.warn(about, `lacks the right to list and watch ${kind} in the whole cluster; ${effect}`);
    } else if (status === 404) this.log.debug(about, "the cluster has no such kind");
    else this.log.warn(about, "cannot watch; trying again");
  }
}
