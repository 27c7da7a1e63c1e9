import { createServer as createPlainServer } from "node:http";
import { constants, createSecureServer, type Http2ServerRequest, type Http2ServerResponse } from "node:http2";
import { createServer as createHttp1Server } from "node:https";
import type { TLSSocket, TlsOptions } from "node:tls";
import { listen } from "./listen.ts";

/** Answers a request for Nodes in the server's place. */
export type Mishap = (request: Http2ServerRequest, response: Http2ServerResponse) => unknown;

export interface ServerOptions {
  protocol?: "h2" | "http/1.1" | "plain";
  tls?: TlsOptions;
  host?: "::1";
  /** The path below which it serves, as a gateway to many clusters does. */
  prefix?: string;
  /** For the requests for Nodes, in their order. */
  mishaps?: (Mishap | undefined)[];
}

/** Who the server took the client for. */
export interface Caller {
  authorization?: string;
  certificate?: string;
  impersonation?: Record<string, string[]>;
}

export const NODE_NAMES = ["first-node", "second-node"];

const DISCOVERY: Record<string, object> = {
  "/api": { kind: "APIVersions", versions: ["v1"] },
  "/apis": { kind: "APIGroupList", groups: [] },
  "/api/v1": {
    kind: "APIResourceList",
    groupVersion: "v1",
    resources: [{ name: "nodes", singularName: "node", kind: "Node", namespaced: false, verbs: ["list"] }],
  },
};

/** Just enough of an API server to list two Nodes, one to a page. It lets anyone in, and notes who came. */
export async function startApiServer({ protocol = "h2", tls, host, prefix = "", mishaps = [] }: ServerOptions) {
  const callers: Caller[] = [];
  const handle: Mishap = (request, response) => {
    const { pathname, searchParams } = new URL(request.url, "http://localhost");
    const reply = (body: object) =>
      response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(body));
    const path = pathname.startsWith(prefix) ? pathname.slice(prefix.length) : "";
    if (DISCOVERY[path]) return reply(DISCOVERY[path]);
    if (path !== "/api/v1/nodes") return response.writeHead(404).end();
    const mishap = mishaps[callers.push(callerOf(request)) - 1];
    if (mishap) return mishap(request, response);
    const page = searchParams.has("continue") ? 1 : 0;
    const metadata = { resourceVersion: "1", continue: page === 0 ? "next" : undefined };
    return reply({ kind: "NodeList", apiVersion: "v1", metadata, items: [{ metadata: { name: NODE_NAMES[page] } }] });
  };
  const options = { requestCert: true, rejectUnauthorized: false, ...tls };
  const create = {
    h2: () => createSecureServer({ ...options, allowHTTP1: true }, handle),
    "http/1.1": () => createHttp1Server(options, handle as never),
    plain: () => createPlainServer(handle as never),
  };
  return { port: await listen(create[protocol](), host), callers };
}

function callerOf({ headers, rawHeaders, socket }: Http2ServerRequest): Caller {
  const impersonation: Record<string, string[]> = {};
  for (let index = 0; index < rawHeaders.length; index += 2) {
    const name = /^impersonate-(.+)/.exec(rawHeaders[index].toLowerCase())?.[1];
    const value = Buffer.from(rawHeaders[index + 1], "latin1").toString();
    if (name) impersonation[name] = [...(impersonation[name] ?? []), value];
  }
  return {
    authorization: headers.authorization,
    certificate: (socket as TLSSocket).getPeerCertificate?.().subject?.CN as string | undefined,
    impersonation: Object.keys(impersonation).length > 0 ? impersonation : undefined,
  };
}

export function answer(status: number, headers: Record<string, string> = {}, body = "not now"): Mishap {
  return (_request, response) => response.writeHead(status, headers).end(body);
}

export const refuseStream: Mishap = ({ stream }) => stream.close(constants.NGHTTP2_REFUSED_STREAM);

/** Says that this request came too late for its connection. It must not be the connection's first. */
export const goAway: Mishap = ({ stream }) => stream.session?.goaway(constants.NGHTTP2_NO_ERROR, Number(stream.id) - 2);

export const hangUp: Mishap = ({ socket }) => socket.destroy();
