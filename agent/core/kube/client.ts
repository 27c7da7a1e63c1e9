import { setMaxListeners } from "node:events";
import type { OutgoingHttpHeaders } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import manifest from "../../../package.json" with { type: "json" };
import { codeOf, Failure } from "../text/errors.ts";
import { ApiError, apiErrorFrom, parseReply } from "./api-error.ts";
import { Credentials, impersonationOf } from "./auth/credentials.ts";
import { Backoff } from "./backoff.ts";
import { type ClusterAccess, type ClusterChoice, findClusterAccess } from "./kubeconfig/cluster-access.ts";
import type { Env } from "./kubeconfig/fields.ts";
import { TokenBucket } from "./token-bucket.ts";
import { Refused } from "./transport/connection.ts";
import { ConnectionFailure } from "./transport/dial.ts";
import { routeTo } from "./transport/route.ts";
import { type Reply, readAll, readLines, Silence, Transport, unlessAborted } from "./transport/transport.ts";

export const METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
export const METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

export interface RequestDetails {
  readonly query?: Readonly<Record<string, string>>;
  readonly accept?: string;
  /** Sent as JSON; with PATCH, as a merge patch. */
  readonly body?: unknown;
  /** False where the caller keeps its own backoff, or must decide afresh: the server then handles at most one request. */
  readonly retry?: boolean;
  readonly signal?: AbortSignal;
}

export interface WatchEvent<Item> {
  readonly type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK";
  readonly object: Item;
}

export interface Limits {
  /** Every request, watch and retry takes a token. There are at most `burst`, and a new one every `refillMs`. */
  readonly burst: number;
  readonly refillMs: number;
  readonly requestMs: number;
  readonly pingMs: number;
  /** How long a watch may say nothing, where bookmarks are due or no ping checks the connection. */
  readonly silenceMs: number;
}

const LIMITS: Limits = { burst: 300, refillMs: 20, requestMs: 15_000, pingMs: 60_000, silenceMs: 150_000 };

/** For a program that runs on every node. It leaves room for the Node's patches and the Events, at their own limits. */
export const NODE_RATE: Partial<Limits> = { burst: 40, refillMs: 500 };

const PAGE_SIZE = "250";

export interface Page<Item> {
  readonly items: readonly Item[] | null;
  readonly metadata: { readonly continue?: string; readonly resourceVersion: string };
}

/** Reads a reply that has begun well. `extend` moves the deadline. */
type Read<Result> = (reply: Reply, extend: (ms: number) => void) => Promise<Result>;

export async function connectToCluster(choice: ClusterChoice, env: Env, limits?: Partial<Limits>): Promise<ApiClient> {
  return new ApiClient(await findClusterAccess(choice, env), limits);
}

/** Requests and watches with deadlines. Every failure is a Failure, and an ApiError if the server gave a status. */
export class ApiClient {
  readonly #closed = new AbortController();
  readonly #limits: Limits;
  readonly #bucket: TokenBucket;
  readonly #credentials: Credentials;
  readonly #transport: Transport;
  readonly #headers: OutgoingHttpHeaders;

  constructor(
    private readonly access: ClusterAccess,
    limits?: Partial<Limits>,
  ) {
    // Each request that waits for its turn listens to this signal, which Node would take for a leak.
    setMaxListeners(0, this.#closed.signal);
    this.#limits = { ...LIMITS, ...limits };
    this.#bucket = new TokenBucket(this.#limits.burst, this.#limits.refillMs);
    this.#credentials = new Credentials(access, this.#closed.signal);
    this.#transport = new Transport(routeTo("the API server", access.cluster, access.env), this.#limits.pingMs);
    this.#headers = { "user-agent": `hwlabel/${manifest.version}`, ...impersonationOf(access.user) };
  }

  /** The namespace of the kubeconfig's context, or of the pod. */
  get namespace(): string {
    return this.access.namespace;
  }

  request<Result>(method: string, path: string, details: RequestDetails = {}): Promise<Result> {
    return this.#call(method, path, details, async (reply) =>
      parseReply(await readAll(reply), this.access.cluster.server),
    );
  }

  /** A collection, a page at a time. Later pages are always retried, since giving up would waste the earlier ones. */
  async *pages<Item>(path: string, details: RequestDetails = {}): AsyncGenerator<Page<Item>> {
    let next: string | undefined;
    do {
      const query = { limit: PAGE_SIZE, ...details.query, ...(next && { continue: next }) };
      const retry = next !== undefined || details.retry;
      const page: Page<Item> | null = await this.request("GET", path, { ...details, query, retry });
      if (!page?.metadata) throw new Failure(`${this.access.cluster.server} is no API server: ${path} gave no list`);
      next = page.metadata.continue;
      yield page;
    } while (next);
  }

  /** Every item of a collection. */
  async *list<Item>(path: string, details: RequestDetails = {}): AsyncGenerator<Item> {
    for await (const page of this.pages<Item>(path, details)) yield* page.items ?? [];
  }

  /**
   * Resolves when the server ends the watch or `stop` aborts. An ERROR event, such as 410, is thrown as an ApiError, and
   * what `onEvent` throws is thrown as it is. It is not retried, as that would repeat events.
   */
  async watch<Item>(
    path: string,
    details: RequestDetails,
    onEvent: (event: WatchEvent<Item>) => void,
    stop: AbortSignal,
  ): Promise<void> {
    const query = { ...details.query, watch: "true", allowWatchBookmarks: "true" };
    const read: Read<void> = async (reply, extend) => {
      let bookmarks = 0;
      // Bookmarks come every minute, but only once the server's cache has moved past the watch's start.
      const expectMore = (): void => extend(this.#limits.silenceMs * (reply.pinged && bookmarks < 2 ? 8 : 1));
      expectMore();
      for await (const line of readLines(reply)) {
        if (stop.aborted) return;
        const event = parseReply<WatchEvent<Item> | ErrorEvent>(line, this.access.cluster.server);
        if (event.type === "ERROR") throw new ApiError(event.object.code, event.object.message);
        if (event.type === "BOOKMARK") bookmarks++;
        expectMore();
        onEvent(event);
      }
    };
    try {
      await this.#call("GET", path, { ...details, query, retry: false, signal: stop }, read);
    } catch (error) {
      if (!stop.aborted) throw error;
    }
  }

  /** Ends every request, and a credential plugin that is running. */
  close(): void {
    this.#closed.abort();
    this.#transport.close();
  }

  async #call<Result>(method: string, path: string, details: RequestDetails, read: Read<Result>): Promise<Result> {
    const { signal, retry = true } = details;
    const retries = new Retries(method, retry);
    const wait = (ms: number): Promise<void> =>
      sleep(ms, undefined, { signal: signal ? AbortSignal.any([signal, this.#closed.signal]) : this.#closed.signal });
    try {
      for (;;) {
        const waitMs = this.#bucket.book(performance.now());
        if (waitMs > 0) await wait(waitMs);
        try {
          return await this.#attempt(method, path, details, read);
        } catch (error) {
          const delayMs = retries.delayAfter(error);
          if (delayMs === undefined) throw error;
          await wait(delayMs);
        }
      }
    } catch (error) {
      throw signal?.aborted || this.#closed.signal.aborted ? new Failure("the request was cancelled") : error;
    }
  }

  async #attempt<Result>(method: string, path: string, details: RequestDetails, read: Read<Result>): Promise<Result> {
    const body = details.body === undefined ? undefined : JSON.stringify(details.body);
    const headers = {
      ...this.#headers,
      accept: details.accept ?? "application/json",
      ...(body && { "content-type": method === "PATCH" ? "application/merge-patch+json" : "application/json" }),
    };
    const target = details.query ? `${path}?${new URLSearchParams(details.query)}` : path;
    const credential = await unlessAborted(this.#credentials.get(), details.signal);
    this.#closed.signal.throwIfAborted();
    details.signal?.throwIfAborted();

    const attempt = new AbortController();
    const cancel = (): void => attempt.abort();
    let timer: NodeJS.Timeout | undefined;
    const extend = (ms: number): void => {
      clearTimeout(timer);
      timer = setTimeout(() => attempt.abort(new Silence(ms)), ms);
    };
    extend(this.#limits.requestMs);
    details.signal?.addEventListener("abort", cancel);
    try {
      const reply = await this.#transport.send({ method, path: target, headers, body }, credential, attempt.signal);
      if (reply.status >= 200 && reply.status < 300) return await read(reply, extend);
      if (reply.status === 401) this.#credentials.noteRefused(credential);
      throw apiErrorFrom(reply.status, await readAll(reply), reply.headers);
    } finally {
      clearTimeout(timer);
      details.signal?.removeEventListener("abort", cancel);
    }
  }
}

interface ErrorEvent {
  readonly type: "ERROR";
  readonly object: { readonly code: number; readonly message: string };
}

// As many as kubectl makes.
const MAX_RETRIES = 10;
const MAX_RETRIES_AFTER_HANG_UP = 3;
const HANG_UP = /^(ECONNRESET|EPIPE|ERR_HTTP2_(STREAM|SESSION)_ERROR)$/;

/** Decides after each failure of one request whether to send it again. */
class Retries {
  readonly #refusals = new Backoff({ firstMs: 20, ceilingMs: 2000 });
  readonly #hangUps = new Backoff();
  #left = MAX_RETRIES;
  #wasUnauthorized = false;

  constructor(
    private readonly method: string,
    /** If false, only a request that the server did not handle is sent again. */
    private readonly wanted: boolean,
  ) {}

  /** The wait before the next try; undefined if there must be none. */
  delayAfter(error: unknown): number | undefined {
    if (this.#left === 0) return undefined;
    this.#left--;
    const cause = error instanceof ConnectionFailure ? error.cause : undefined;
    if (cause instanceof Refused) return this.#refusals.fail(0);
    if (!this.wanted) return undefined;
    if (error instanceof ApiError && error.status === 401 && !this.#wasUnauthorized) {
      // The next try has a fresh credential.
      this.#wasUnauthorized = true;
      return 0;
    }
    if (error instanceof ApiError) return error.status === 429 || error.status >= 500 ? error.retryAfterMs : undefined;
    // Only a read is repeated after a hang-up, since a write may have been applied.
    const mayRepeat = this.method === "GET" && this.#hangUps.failures < MAX_RETRIES_AFTER_HANG_UP;
    return mayRepeat && HANG_UP.test(codeOf(cause) ?? "") ? this.#hangUps.fail(0) : undefined;
  }
}
