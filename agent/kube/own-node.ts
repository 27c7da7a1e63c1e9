import { setTimeout as sleep } from "node:timers/promises";
import type { NodePatch } from "../reconcile/patch.ts";
import type { NodeMetadata } from "../reconcile/plan.ts";
import { monotonicMs } from "../runtime/clock.ts";
import { Failure } from "../text/errors.ts";
import { ApiError } from "./api-error.ts";
import { type Backoff, backoffMs } from "./backoff.ts";
import { type ApiClient, METADATA, METADATA_LIST, type WatchEvent } from "./client.ts";

interface Node {
  readonly metadata: NodeMetadata;
}

export interface WatchListener {
  /** The Node's labels or annotations differ from what was known, or the server is back. */
  readonly onChange: () => void;
  readonly onError: (error: unknown) => void;
}

const NODES = "/api/v1/nodes";
// A watch that lasted this long was healthy, whatever ended it.
const HEALTHY_MS = 30_000;
// Steep, because every agent loses its watch in the same instant, and a server that is starting holds all who call.
const RECONNECT: Backoff = { factor: 4 };

/** The agent's own Node, as last seen. A list by name stands in for a get, as it gives a version to watch from even when there is no Node. */
export class OwnNode {
  #metadata: NodeMetadata | undefined;
  #sure = false;
  #listing: Promise<string> | undefined;
  #listener: WatchListener | undefined;

  constructor(
    private readonly client: ApiClient,
    readonly name: string,
  ) {}

  get metadata(): NodeMetadata | undefined {
    return this.#metadata;
  }

  /** False until first read, and after a patch whose fate is unknown. */
  get sure(): boolean {
    return this.#sure;
  }

  missing(): Failure {
    return new Failure(
      `the Node "${this.name}" does not exist; set --node-name or NODE_NAME to a name from kubectl get nodes`,
    );
  }

  /** Reads the Node, and gives the version to watch from. */
  refresh(): Promise<string> {
    this.#listing ??= this.#list().finally(() => {
      this.#listing = undefined;
    });
    return this.#listing;
  }

  async patch(patch: NodePatch, dryRun: boolean): Promise<void> {
    const path = `${NODES}/${this.name}?fieldManager=hwlabel${dryRun ? "&dryRun=All" : ""}`;
    try {
      const reply = await this.client.request<Node>("PATCH", path, {
        accept: METADATA,
        body: { metadata: patch },
      });
      if (!dryRun && !isOlder(reply.metadata, this.#metadata)) this.#metadata = essentials(reply.metadata);
    } catch (error) {
      const refused = error instanceof ApiError && error.status < 500 && error.status !== 404;
      if (!refused) this.#sure = false;
      throw error instanceof ApiError && error.status === 404 ? this.missing() : error;
    }
  }

  async watch(listener: WatchListener, signal: AbortSignal): Promise<void> {
    this.#listener = listener;
    let from: string | undefined;
    for (let failures = 0; !signal.aborted; ) {
      const began = monotonicMs();
      // Spread, so that a fleet's watches do not end together.
      const seconds = Math.round(1800 + 1800 * Math.random());
      let error: unknown;
      try {
        if (from === undefined) {
          from = await this.refresh();
          if (failures > 0) listener.onChange();
        }
        const query = {
          fieldSelector: `metadata.name=${this.name}`,
          resourceVersion: from,
          timeoutSeconds: `${seconds}`,
        };
        const onEvent = (event: WatchEvent<Node>): void => {
          from = event.object.metadata.resourceVersion;
          this.#apply(event);
        };
        await this.client.watch(NODES, { query, accept: METADATA }, onEvent, signal);
      } catch (caught) {
        error = caught;
      }
      const lasted = monotonicMs() - began;
      failures = lasted > HEALTHY_MS ? 1 : failures + 1;
      const expired = error instanceof ApiError && error.status === 410;
      if (error && !expired && !signal.aborted) listener.onError(error);
      // After an outage the server may have been restored from a backup, where our version means nothing.
      if (error instanceof ApiError || failures > 1) from = undefined;
      if (error || lasted < seconds * 1000)
        await sleep(backoffMs(failures, error, RECONNECT), undefined, { signal }).catch(() => {});
    }
  }

  async #list(): Promise<string> {
    const before = this.#metadata;
    const list = await this.client.request<{ metadata: { resourceVersion: string }; items: Node[] | null }>(
      "GET",
      NODES,
      {
        query: { fieldSelector: `metadata.name=${this.name}` },
        accept: METADATA_LIST,
      },
    );
    const overtaken = this.#metadata !== before && isOlder(list.metadata, this.#metadata);
    this.#sure = true;
    if (!overtaken) this.#see(list.items?.[0]?.metadata);
    return list.metadata.resourceVersion;
  }

  #apply({ type, object: { metadata } }: WatchEvent<Node>): void {
    // A patch's reply can overtake the events before it.
    if (type !== "BOOKMARK" && !isOlder(metadata, this.#metadata)) this.#see(type === "DELETED" ? undefined : metadata);
  }

  #see(metadata: NodeMetadata | undefined): void {
    const meaning = (node: NodeMetadata | undefined): string =>
      JSON.stringify([node?.uid, node?.labels, node?.annotations]);
    const changed = meaning(metadata) !== meaning(this.#metadata);
    this.#metadata = metadata && essentials(metadata);
    if (changed) this.#listener?.onChange();
  }
}

function essentials({ uid, resourceVersion, labels, annotations }: NodeMetadata): NodeMetadata {
  return { uid, resourceVersion, labels, annotations };
}

function isOlder(a: NodeMetadata, b: NodeMetadata | undefined): boolean {
  return Number(a.resourceVersion) < Number(b?.resourceVersion);
}
