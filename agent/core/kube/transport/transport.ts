import type { IncomingHttpHeaders } from "node:http";
import { TLSSocket } from "node:tls";
import { codeOf, Failure } from "../../text/errors.ts";
import type { Credential } from "../kubeconfig/fields.ts";
import {
  type Connection,
  Http1Connection,
  Http2Connection,
  hangUp,
  type Incoming,
  type Outgoing,
} from "./connection.ts";
import { ConnectionFailure, dial } from "./dial.ts";
import type { Route } from "./route.ts";

export interface Reply {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly text: AsyncIterable<string>;
  /** Whether pings would notice this connection going silent. */
  readonly pinged: boolean;
}

/** A timeout. A request that is aborted with this ends its connection too, since that is probably dead. */
export class Silence extends Error {
  constructor(ms: number) {
    super(`no answer in ${ms / 1000}s`);
  }
}

type Identity = Omit<Credential, "expires">;

interface Link {
  readonly connection: Promise<Connection>;
  readonly cert: string | undefined;
  readonly end: AbortController;
}

const CONNECT_MS = 10_000;

/**
 * One HTTP/2 connection for all requests: a patch finds it warm from the watch, and pings, which are no API requests,
 * notice when it dies. Whatever goes wrong on the way is a ConnectionFailure.
 */
export class Transport {
  #latest: Link | undefined;
  /** Older connections too, which finish their requests. */
  readonly #open = new Set<AbortController>();

  constructor(
    private readonly route: Route,
    private readonly pingMs: number,
  ) {}

  async send(request: Outgoing, identity: Identity, signal: AbortSignal): Promise<Reply> {
    const path = this.route.server.pathname.replace(/\/$/, "") + request.path;
    const { authorization } = identity;
    const headers = { ...request.headers, ...(authorization && { authorization }) };
    let link: Link | undefined;
    const failure = (error: unknown): Failure => {
      const cause = [signal, link?.end.signal].find((source) => source?.aborted)?.reason ?? error;
      if (signal.reason instanceof Silence && link) this.#end(link, "another request on the connection timed out");
      return cause instanceof Failure ? cause : new ConnectionFailure(this.route, cause);
    };
    try {
      for (;;) {
        signal.throwIfAborted();
        link = this.#linkFor(identity);
        const connection = await unlessAborted(link.connection, signal);
        if (connection.claim()) {
          const incoming = await connection.send({ ...request, path, headers }, signal);
          const { status } = incoming;
          return { status, headers: incoming.headers, text: textOf(incoming, failure), pinged: connection.pinged };
        }
        if (this.#latest === link) this.#latest = undefined;
      }
    } catch (error) {
      throw failure(error);
    }
  }

  /** Ends every connection and every request. */
  close(): void {
    this.#latest = undefined;
    for (const end of this.#open) end.abort(new Failure("the request was cancelled"));
  }

  #end(link: Link, reason: string): void {
    if (this.#latest === link) this.#latest = undefined;
    link.end.abort(new Error(reason));
  }

  /** A client certificate belongs to the connection, so a new one takes a new connection. */
  #linkFor(identity: Identity): Link {
    if (this.#latest && this.#latest.cert === identity.cert) return this.#latest;
    this.#latest?.connection.then(
      (connection) => connection.retire(),
      () => {},
    );
    const end = new AbortController();
    const link = { connection: this.#connect(identity, end), cert: identity.cert, end };
    link.connection.catch(() => {
      if (this.#latest === link) this.#latest = undefined;
    });
    this.#latest = link;
    return link;
  }

  async #connect(identity: Identity, end: AbortController): Promise<Connection> {
    this.#open.add(end);
    const deadline = setTimeout(() => end.abort(new Silence(CONNECT_MS)), CONNECT_MS);
    try {
      const socket = await unlessAborted(dial(this.route, identity, end.signal), end.signal);
      socket.once("close", () => this.#open.delete(end));
      const isHttp2 = socket instanceof TLSSocket && socket.alpnProtocol === "h2";
      return isHttp2 ? new Http2Connection(socket, this.route, this.pingMs) : new Http1Connection(socket, this.route);
    } catch (error) {
      end.abort(error);
      this.#open.delete(end);
      throw error;
    } finally {
      clearTimeout(deadline);
    }
  }
}

export async function readAll({ text }: Reply): Promise<string> {
  let all = "";
  for await (const chunk of text) all += chunk;
  return all;
}

export async function* readLines({ text }: Reply): AsyncGenerator<string> {
  let rest = "";
  for await (const chunk of text) {
    const lines = chunk.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    yield* lines.filter(Boolean);
  }
  if (rest) yield rest;
}

async function* textOf({ body, complete }: Incoming, failure: (error: unknown) => Failure): AsyncGenerator<string> {
  const cutShort = (): Error => hangUp("the reply was cut short");
  try {
    yield* body.setEncoding("utf8");
    if (!complete()) throw cutShort();
  } catch (error) {
    throw failure(/^(ERR_STREAM_PREMATURE_CLOSE|ECONNRESET)$/.test(codeOf(error) ?? "") ? cutShort() : error);
  }
}

/** Stops waiting when `signal` aborts, for work that others share and that therefore goes on. */
export function unlessAborted<Result>(work: Promise<Result>, signal: AbortSignal | undefined): Promise<Result> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}
