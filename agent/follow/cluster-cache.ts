import { ApiError } from "../core/kube/api-error.ts";
import type { ApiClient } from "../core/kube/client.ts";
import { Informer } from "../core/kube/informer.ts";
import type { Metadata } from "../core/kube/types.ts";
import { type Cluster, KINDS, type Kind, objectKey, SOURCES } from "../core/scheduling/cluster/cluster.ts";
import { createInterner } from "../core/scheduling/cluster/intern.ts";
import type { Log } from "../core/telemetry/logger.ts";
import { messageOf } from "../core/text/errors.ts";

/** One kind at one API version. */
interface Watch {
  readonly kind: Kind;
  readonly informer: Informer<{ readonly metadata: Metadata }, unknown>;
  /** Its last failure, unless it has been read since. */
  failure?: { readonly status: number | undefined; readonly message: string };
}

const ESSENTIAL: readonly Kind[] = ["nodes", "pods"];

/** The cluster as the watches show it. A kind that cannot be read is left out, and only the pods that need it wait. */
export class ClusterCache {
  readonly #watches: readonly Watch[];

  constructor(
    client: ApiClient,
    private readonly prefix: string,
    private readonly onChange: () => void,
    private readonly log: Log,
  ) {
    this.#watches = KINDS.flatMap((kind) => {
      const { path: newest, olderPaths = [], query } = SOURCES[kind];
      const intern = createInterner();
      const keep = (item: object): unknown => SOURCES[kind].keep(item, intern);
      return [newest, ...olderPaths].map((path) => ({
        kind,
        informer: new Informer(client, { path, query, keep, keyOf: ({ metadata }) => objectKey(metadata) }),
      }));
    });
  }

  get ready(): boolean {
    return this.#watches.every(
      ({ kind, informer, failure }) => informer.current || (failure && !ESSENTIAL.includes(kind)),
    );
  }

  async run(stop: AbortSignal): Promise<void> {
    const run = (watch: Watch): Promise<void> => {
      const onChange = (): void => {
        watch.failure = undefined;
        this.onChange();
      };
      return watch.informer.run({ onChange, onError: (error) => this.#report(watch, error) }, stop);
    };
    await Promise.all(this.#watches.map(run));
  }

  /** A copy, which the watches do not change while it is judged. */
  snapshot(): Cluster {
    const read = KINDS.map((kind) => [kind, this.#itemsOf(kind)]).filter(([, items]) => items);
    return { prefix: this.prefix, nodes: new Map(), ...Object.fromEntries(read) };
  }

  #itemsOf(kind: Kind): Map<string, unknown> | undefined {
    const watches = this.#watchesOf(kind);
    const served = watches.find(({ informer }) => informer.current);
    if (served) return new Map(served.informer.items);
    const hasNone = SOURCES[kind].olderPaths && watches.every(({ failure }) => failure?.status === 404);
    return hasNone ? new Map() : undefined;
  }

  #watchesOf(kind: Kind): Watch[] {
    return this.#watches.filter((watch) => watch.kind === kind);
  }

  #report(watch: Watch, error: unknown): void {
    const { kind } = watch;
    const status = error instanceof ApiError ? error.status : undefined;
    const message = messageOf(error);
    if (watch.failure?.message === message) return;
    watch.failure = { status, message };
    this.onChange();
    const about = { kind, error: message };
    if (status === 404) this.log.debug(about, "the cluster has no such kind");
    else if (status !== 403) this.log.warn(about, "cannot watch; trying again");
    // RBAC knows no versions, so one line does for all of them.
    else if (watch === this.#watchesOf(kind)[0]) {
      const effect = ESSENTIAL.includes(kind) ? "nothing is evicted" : "pods that depend on them are not evicted";
      this.log.warn(about, `lacks the right to list and watch ${kind} in the whole cluster; ${effect}`);
    }
  }
}
