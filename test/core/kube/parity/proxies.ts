import { once } from "node:events";
import { createServer as createHttpServer, type IncomingMessage, request } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { connect, createServer } from "node:net";
import type { Duplex } from "node:stream";
import type { Certificate } from "../../../support/control-plane/certificates.ts";
import { listen } from "./listen.ts";

export interface ProxyOptions {
  /** The port on loopback to which everything goes, whatever the client asks for. */
  to: number;
  /** Is told of each host that a client asks for. */
  note: (host: string) => void;
  /** As user:password. */
  login?: string;
}

export function startHttpProxy({ to, note, login }: ProxyOptions, certificate?: Certificate) {
  const admits = ({ headers }: IncomingMessage) => !login || headers["proxy-authorization"] === `Basic ${btoa(login)}`;
  const server = certificate ? createHttpsServer(certificate) : createHttpServer();
  server.on("connect", (asked: IncomingMessage, client: Duplex) => {
    if (!admits(asked)) return client.end("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
    note(new URL(`http://${asked.url}`).hostname);
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    return carry(client, to);
  });
  server.on("request", (asked, response) => {
    if (!admits(asked)) return response.writeHead(407).end();
    const { hostname, pathname, search } = new URL(asked.url ?? "");
    note(hostname);
    const options = { host: "127.0.0.1", port: to, path: pathname + search, headers: asked.headers, agent: false };
    return request(options, (reply) => reply.pipe(response.writeHead(reply.statusCode ?? 502, reply.headers))).end();
  });
  return listen(server);
}

/** RFC 1928, with the login of RFC 1929. A client waits for each answer, so one read is one message. */
export function startSocksProxy({ to, note, login }: ProxyOptions) {
  const server = createServer(async (client) => {
    const read = () => once(client, "data").then(([bytes]) => bytes as Buffer);
    await read();
    client.write(Uint8Array.of(5, login ? 2 : 0));
    if (login) {
      const sent = await read();
      const given = `${sent.subarray(2, 2 + sent[1])}:${sent.subarray(3 + sent[1])}`;
      if (given !== login) return client.end(Uint8Array.of(1, 1));
      client.write(Uint8Array.of(1, 0));
    }
    const asked = await read();
    note(asked[3] === 3 ? String(asked.subarray(5, -2)) : asked.subarray(4, -2).join("."));
    client.write(Uint8Array.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0));
    return carry(client, to);
  });
  return listen(server);
}

function carry(client: Duplex, port: number) {
  const server = connect(port, "127.0.0.1").on("error", () => client.destroy());
  client
    .on("error", () => server.destroy())
    .pipe(server)
    .pipe(client);
}
