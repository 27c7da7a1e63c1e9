import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { ApiError } from "./api-error.ts";
import { Backoff, type BackoffSteps } from "./backoff.ts";
import { type ApiClient, METADATA, METADATA_LIST, type WatchEvent } from "./client.ts";
import type { Metadata } from "./types.ts";

export interface ListWatch<Item, Kept> {
  readonly path: string;
  readonly query?: Readonly<Record<string, string>>;
  /** Asks for no spec or status, which are most of an object. */
  readonly metadataOnly?: boolean;
  /** For a command that only calls `refresh`, and so has no backoff of its own. */
  readonly retry?: boolean;
  readonly keyOf: (item: Item) => string;
  /** The part of an item to remember, if any. */
  readonly keep: (item: Item) => Kept | undefined;
}

export interface InformerHandler {
  /** What is kept has changed, or the informer is current again after a failure. */
  readonly onChange: () => void;
  /** The informer keeps trying. An expired watch is routine, and is not reported. */
  readonly onError: (error: unknown) => void;
}

// A watch that lasted this long was healthy, whatever ended it.
const HEALTHY_MS = 30_000;
// Steep, because every agent loses its watch in the same instant, and a server that is starting holds all who call.
const RECONNECT: BackoffSteps = { factor: 4 };

/** The one list-and-watch: a trimmed copy of a collection, kept current through outages and expired watches. */
export class Informer<Item extends { readonly metadata: Metadata }, Kept> {
  items = new Map<string, Kept>();
  /** False until the first list, and from a failure until the next. */
  current = false;
  #listener: InformerHandler | undefined;
  #listing: Promise<string> | undefined;
  /** Every change up to this version has been applied. */
  #version = 0;
  /** What the watch and writes have said since a running list began, as it may be newer than that list. */
  #duringList: WatchEvent<Item>[] = [];
  /** The versions of the items that a write's reply brought ahead of the watch. */
  readonly #ahead = new Map<string, number>();

  constructor(
    private readonly client: ApiClient,
    private readonly collection: ListWatch<Item, Kept>,
  ) {}

  /** Lists now, and gives the version to watch from. */
  refresh(signal?: AbortSignal): Promise<string> {
    this.#listing ??= this.#list(signal).finally(() => {
      this.#listing = undefined;
      this.#duringList = [];
    });
    return this.#listing;
  }

  /** Takes the reply to the caller's own write, which the listener need not hear of. */
  noteWritten(object: Item): void {
    this.#apply({ type: "MODIFIED", object }, "reply");
  }

  async run(listener: InformerHandler, signal: AbortSignal): Promise<void> {
    this.#listener = listener;
    const { path, query, metadataOnly } = this.collection;
    let from: string | undefined;
    const backoff = new Backoff(RECONNECT);
    while (!signal.aborted) {
      let began = Number.POSITIVE_INFINITY;
      // Spread, so that a fleet's watches do not end together.
      const seconds = Math.round(1800 + 1800 * Math.random());
      let error: unknown;
      try {
        from ??= await this.refresh(signal);
        began = performance.now();
        const details = {
          query: { ...query, resourceVersion: from, timeoutSeconds: `${seconds}` },
          accept: metadataOnly ? METADATA : undefined,
        };
        const onEvent = (event: WatchEvent<Item>): void => {
          from = event.object.metadata.resourceVersion;
          if (event.type !== "BOOKMARK" && this.#apply(event, "watch")) listener.onChange();
        };
        await this.client.watch(path, details, onEvent, signal);
      } catch (caught) {
        error = caught;
        // After an outage the server may have been restored from a backup, where our version means nothing.
        from = undefined;
        this.current = false;
        if (!signal.aborted && !(error instanceof ApiError && error.status === 410)) listener.onError(error);
      }
      const lasted = performance.now() - began;
      if (lasted > HEALTHY_MS) backoff.reset();
      // A watch that ran for all the time that it asked for is followed by the next at once.
      if (error || lasted < seconds * 1000) await sleep(backoff.fail(0, error), undefined, { signal }).catch(() => {});
    }
  }

  async #list(signal: AbortSignal | undefined): Promise<string> {
    const { path, query, metadataOnly, keyOf, keep, retry = false } = this.collection;
    const items = new Map<string, Kept>();
    const details = { query, accept: metadataOnly ? METADATA_LIST : undefined, retry, signal };
    let resourceVersion = "";
    for await (const page of this.client.pages<Item>(path, details)) {
      resourceVersion = page.metadata.resourceVersion;
      for (const item of page.items ?? []) {
        const kept = keep(item);
        if (kept) items.set(keyOf(item), kept);
      }
    }

    const before = this.current ? this.items : undefined;
    this.items = items;
    this.current = true;
    this.#version = Number(resourceVersion);
    this.#ahead.clear();
    for (const event of this.#duringList.splice(0)) this.#apply(event, "reply");
    if (!isDeepStrictEqual(items, before)) this.#listener?.onChange();
    return resourceVersion;
  }

  /** Says whether what is kept has changed. A reply can overtake the events before it, and an event a reply. */
  #apply(event: WatchEvent<Item>, source: "watch" | "reply"): boolean {
    if (this.#listing) this.#duringList.push(event);
    const key = this.collection.keyOf(event.object);
    const version = versionOf(event.object);
    if (version < Math.max(this.#version, this.#ahead.get(key) ?? 0)) return false;
    if (source === "reply") this.#ahead.set(key, version);
    else {
      this.#version = version;
      this.#ahead.delete(key);
    }
    const kept = event.type === "DELETED" ? undefined : this.collection.keep(event.object);
    if (isDeepStrictEqual(kept, this.items.get(key))) return false;
    if (kept) this.items.set(key, kept);
    else this.items.delete(key);
    return true;
  }
}

function versionOf({ metadata }: { readonly metadata: { readonly resourceVersion?: string } }): number {
  return Number(metadata.resourceVersion);
}
