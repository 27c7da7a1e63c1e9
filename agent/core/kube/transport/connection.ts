import type { IncomingHttpHeaders, IncomingMessage, OutgoingHttpHeaders } from "node:http";
import { type ClientHttp2Session, connect, constants } from "node:http2";
import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import { codeOf } from "../../text/errors.ts";
import { forwards } from "./dial.ts";
import { proxyHeaders, type Route } from "./route.ts";

export interface Outgoing {
  readonly method: string;
  readonly path: string;
  readonly headers: OutgoingHttpHeaders;
  readonly body: string | undefined;
}

export interface Incoming {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly body: Readable;
  /** Once the body has ended, whether that was its real end. */
  readonly complete: () => boolean;
}

export interface Connection {
  /** Whether pings would notice it going silent. */
  readonly pinged: boolean;
  /** Reserves it for a request, if it can take one more. */
  claim(): boolean;
  send(request: Outgoing, signal: AbortSignal): Promise<Incoming>;
  /** Closes it once its requests are done. */
  retire(): void;
}

/** The server has promised that it did nothing with the request, so any request may be sent again. */
export class Refused extends Error {
  constructor() {
    super("it refuses to take the request");
  }
}

/** An error with the code that Node gives a closed connection over HTTP/1.1, so that both are retried alike. */
export function hangUp(message: string): Error {
  return Object.assign(new Error(message), { code: "ECONNRESET" });
}

// With HTTP/2's default of 64 KiB, a page of a list would wait for dozens of round trips.
const WINDOW_BYTES = 1024 * 1024;

export class Http2Connection implements Connection {
  readonly pinged = true;
  readonly #session: ClientHttp2Session;

  constructor(socket: Socket, { server }: Route, pingMs: number) {
    const settings = { initialWindowSize: WINDOW_BYTES };
    const session = connect(server.origin, { createConnection: () => socket, settings });
    session.setLocalWindowSize(WINDOW_BYTES);
    // Each open stream reports the error too.
    this.#session = session.on("error", () => {});
    let answered = true;
    const onAnswer = (error: Error | null): void => {
      answered = !error;
    };
    const timer = setInterval(() => {
      if (session.destroyed) return;
      if (!answered) return void socket.destroy(new Error("the connection went silent"));
      answered = false;
      // After a GOAWAY a watch goes on, but Node sends no more pings. The server must answer a SETTINGS frame too.
      if (session.closed) session.settings({}, onAnswer);
      else session.ping(onAnswer);
    }, pingMs).unref();
    socket.once("close", () => clearInterval(timer));
  }

  claim(): boolean {
    return !this.#session.closed && !this.#session.destroyed;
  }

  send({ method, path, headers, body }: Outgoing, signal: AbortSignal): Promise<Incoming> {
    return new Promise((resolve, reject) => {
      if (!this.claim()) throw new Refused();
      const stream = this.#session.request(
        { ...headers, ":method": method, ":path": path },
        { endStream: !body, signal },
      );
      const fail = (error: unknown): void => {
        const unsent = codeOf(error) === "ERR_HTTP2_GOAWAY_SESSION";
        reject(unsent || stream.rstCode === constants.NGHTTP2_REFUSED_STREAM ? new Refused() : error);
      };
      const complete = (): boolean => !stream.rstCode;
      const closedEarly = (): void => fail(hangUp("the connection was closed"));
      stream.on("error", fail).on("close", closedEarly);
      stream.once("response", () => stream.off("close", closedEarly));
      stream.on("response", (reply) =>
        resolve({ status: reply[":status"] ?? 0, headers: reply, body: stream, complete }),
      );
      if (body) stream.end(body);
    });
  }

  retire(): void {
    this.#session.close();
  }
}

/** For whatever does not offer HTTP/2. It carries one request. */
export class Http1Connection implements Connection {
  readonly pinged = false;
  #claimed = false;

  constructor(
    private readonly socket: Socket,
    private readonly route: Route,
  ) {}

  claim(): boolean {
    const free = !this.#claimed && !this.socket.destroyed;
    this.#claimed = true;
    return free;
  }

  async send({ method, path, headers, body }: Outgoing, signal: AbortSignal): Promise<Incoming> {
    const { request } = await import("node:http");
    const { server, proxy } = this.route;
    const viaProxy = proxy && forwards(this.route);
    const options = {
      method,
      signal,
      createConnection: () => this.socket,
      path: viaProxy ? server.origin + path : path,
      headers: { ...headers, host: server.host, ...(viaProxy && proxyHeaders(proxy)) },
    };
    // With a text as the body, Node would write the headers as UTF-8 too.
    const bytes = body && Buffer.from(body);
    const reply = await new Promise<IncomingMessage>((resolve, reject) => {
      request(options, resolve).on("error", reject).end(bytes);
    });
    return { status: reply.statusCode ?? 0, headers: reply.headers, body: reply, complete: () => reply.complete };
  }

  retire(): void {
    if (this.claim()) this.socket.destroy();
  }
}
