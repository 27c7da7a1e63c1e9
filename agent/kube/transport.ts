import { once } from "node:events";
import type { IncomingHttpHeaders, IncomingMessage, OutgoingHttpHeaders } from "node:http";
import { type ClientHttp2Session, connect as connectHttp2 } from "node:http2";
import type { RequestOptions } from "node:https";
import { isIP } from "node:net";
import type { Readable } from "node:stream";
import { connect as connectTls } from "node:tls";
import type { Cancellation } from "./cancellation.ts";

export interface Outgoing {
  readonly method: string;
  readonly path: string;
  readonly headers: OutgoingHttpHeaders;
  readonly body: string | undefined;
  readonly cancellation: Cancellation;
}

export interface Reply {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly body: Readable;
  /** Whether pings would notice this connection going silent. */
  readonly pinged: boolean;
}

const CONNECT_MS = 10_000;

/**
 * One HTTP/2 connection for all requests: a patch finds it warm from the watch, and pings, which are no API requests,
 * notice when it dies. HTTP/1.1 serves proxies and whatever does not offer HTTP/2.
 */
export class Transport {
  #session: Promise<ClientHttp2Session | undefined> | undefined;

  constructor(
    private readonly server: URL,
    private readonly proxied: boolean,
    private readonly pingMs: number,
  ) {}

  async send(request: Outgoing, credentials: RequestOptions): Promise<Reply> {
    const direct = this.server.protocol === "https:" && !this.proxied;
    const session = direct ? await this.#connected(credentials) : undefined;
    const path = this.server.pathname.replace(/\/$/, "") + request.path;
    const basic = credentials.auth ? { Authorization: `Basic ${btoa(credentials.auth)}` } : {};
    const full = {
      ...request,
      path,
      headers: { ...credentials.headers, ...basic, ...request.headers } as OutgoingHttpHeaders,
    };
    return session ? sendHttp2(session, full) : sendHttp1(this.server, full, credentials);
  }

  /** Ends the connection and every request on it; the next request makes a new one. */
  disconnect(reason?: string): void {
    const session = this.#session;
    this.#session = undefined;
    session?.then(
      (open) => open?.destroy(reason ? new Error(reason) : undefined),
      () => {},
    );
  }

  #connected(credentials: RequestOptions): Promise<ClientHttp2Session | undefined> {
    if (this.#session) return this.#session;
    const forget = (): void => {
      if (this.#session === session) this.#session = undefined;
    };
    const session = this.#connect(credentials, forget);
    session.catch(forget);
    this.#session = session;
    return session;
  }

  async #connect(credentials: RequestOptions, onGone: () => void): Promise<ClientHttp2Session | undefined> {
    const { ca, cert, key, rejectUnauthorized } = credentials;
    const host = this.server.hostname.replace(/^\[|\]$/g, "");
    const socket = connectTls({
      ...{ host, port: Number(this.server.port || 443), ca, cert, key, ALPNProtocols: ["h2", "http/1.1"] },
      rejectUnauthorized: rejectUnauthorized !== false,
      servername: credentials.servername ?? (isIP(host) ? undefined : host),
    });
    const deadline = setTimeout(() => socket.destroy(new Error("the connection timed out")), CONNECT_MS);
    await once(socket, "secureConnect").finally(() => clearTimeout(deadline));
    if (socket.alpnProtocol !== "h2") {
      socket.destroy();
      return undefined;
    }
    socket.setNoDelay();
    const session = connectHttp2(this.server.origin, { createConnection: () => socket });
    // Each open stream reports the error too.
    session.on("error", onGone).on("goaway", onGone).on("close", onGone);
    keepPinging(session, this.pingMs);
    // Node ends a destroyed session's socket politely, which never finishes when the peer is gone.
    const destroy = session.destroy.bind(session);
    session.destroy = (error?: Error, code?: number): void => {
      destroy(error, code);
      socket.destroy();
    };
    return session;
  }
}

function keepPinging(session: ClientHttp2Session, everyMs: number): void {
  let answered = true;
  const timer = setInterval(() => {
    if (session.destroyed) return clearInterval(timer);
    if (!answered) return session.destroy(new Error("the connection went silent"));
    answered = false;
    session.ping((error) => {
      answered = !error;
    });
  }, everyMs).unref();
  session.once("close", () => clearInterval(timer));
}

function sendHttp2(
  session: ClientHttp2Session,
  { method, path, headers, body, cancellation }: Outgoing,
): Promise<Reply> {
  return new Promise((resolve, reject) => {
    const stream = cancellation.open(() =>
      session.request({ ...headers, ":method": method, ":path": path }, { endStream: !body }),
    );
    stream.on("error", reject).on("close", () => reject(new Error("the connection was closed")));
    stream.on("response", (reply) =>
      resolve({ status: reply[":status"] ?? 0, headers: reply, body: stream, pinged: true }),
    );
    if (body) stream.end(body);
  });
}

async function sendHttp1(
  server: URL,
  { body, cancellation, ...outgoing }: Outgoing,
  credentials: RequestOptions,
): Promise<Reply> {
  const { request } = await (server.protocol === "https:" ? import("node:https") : import("node:http"));
  const reply = await new Promise<IncomingMessage>((resolve, reject) => {
    cancellation
      .open(() => request(server, { ...credentials, ...outgoing }, resolve))
      .on("error", reject)
      .end(body);
  });
  return { status: reply.statusCode ?? 0, headers: reply.headers, body: reply, pinged: false };
}
