import { setTimeout as sleep } from "node:timers/promises";
import type { Metadata } from "../affinity/pod.ts";
import { ApiError } from "../kube/api-error.ts";
import { backoffMs } from "../kube/backoff.ts";
import type { ApiClient, WatchEvent } from "../kube/client.ts";
import { monotonicMs } from "../runtime/clock.ts";
import type { Log } from "../telemetry/logger.ts";
import { messageOf } from "../text/errors.ts";

export interface Collection<Item, Kept> {
  readonly path: string;
  readonly query?: Readonly<Record<string, string>>;
  readonly keyOf: (item: Item) => string;
  /** The part of an item to remember, if any. */
  readonly keep: (item: Item) => Kept | undefined;
}

interface Page<Item> {
  readonly items: readonly Item[] | null;
  readonly metadata: { readonly continue?: string; readonly resourceVersion: string };
}

const STEADY_MS = 10_000;

/** A trimmed copy of a collection, kept current by list and watch through outages and expired watches. */
export class Mirror<Item extends { readonly metadata: Metadata }, Kept> {
  items = new Map<string, Kept>();
  /** False until the first list, and from a failure until the next. */
  current = false;
  #version = "";

  constructor(
    private readonly client: ApiClient,
    private readonly collection: Collection<Item, Kept>,
    private readonly onChange: () => void,
    private readonly log: Log,
  ) {}

  async run(stop: AbortSignal): Promise<void> {
    const { path, query } = this.collection;
    for (let shortRuns = 0; !stop.aborted; ) {
      let failure: unknown;
      let watchedFrom = Number.POSITIVE_INFINITY;
      try {
        if (!this.current) await this.#list(stop);
        watchedFrom = monotonicMs();
        const from = { query: { ...query, resourceVersion: this.#version } };
        await this.client.watch<Item>(path, from, (event) => this.#apply(event), stop);
      } catch (error) {
        failure = error;
        this.current = false;
        if (error instanceof ApiError && error.status === 410) this.log.debug({ path }, "the watch expired");
        else if (!stop.aborted) this.log.warn({ path, error: messageOf(error) }, "cannot watch; trying again");
      }
      shortRuns = monotonicMs() - watchedFrom > STEADY_MS ? 1 : shortRuns + 1;
      await sleep(backoffMs(shortRuns, failure), undefined, { signal: stop }).catch(() => {});
    }
  }

  async #list(stop: AbortSignal): Promise<void> {
    const { path, query, keyOf, keep } = this.collection;
    const items = new Map<string, Kept>();
    let next: string | undefined = "";
    while (next !== undefined) {
      stop.throwIfAborted();
      const paging = { ...query, limit: "250", ...(next && { continue: next }) };
      const page: Page<Item> = await this.client.request("GET", path, { query: paging });
      for (const item of page.items ?? []) {
        const kept = keep(item);
        if (kept) items.set(keyOf(item), kept);
      }
      this.#version = page.metadata.resourceVersion;
      next = page.metadata.continue || undefined;
    }
    this.items = items;
    this.current = true;
    this.onChange();
  }

  #apply({ type, object }: WatchEvent<Item>): void {
    this.#version = object.metadata.resourceVersion ?? this.#version;
    if (type === "BOOKMARK") return;
    const key = this.collection.keyOf(object);
    const kept = type === "DELETED" ? undefined : this.collection.keep(object);
    if (JSON.stringify(kept) === JSON.stringify(this.items.get(key))) return;
    if (kept) this.items.set(key, kept);
    else this.items.delete(key);
    this.onChange();
  }
}
