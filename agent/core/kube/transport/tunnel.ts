import { once } from "node:events";
import { request } from "node:http";
import type { Socket } from "node:net";
import { SocksClient } from "socks";
import { loginOf } from "../kubeconfig/fields.ts";
import { addressOf, proxyHeaders } from "./route.ts";

/** Asks the proxy at the other end of `socket` to carry it on to the server. The proxy looks up the server's name. */
export async function openTunnel(socket: Socket, proxy: URL, server: URL): Promise<void> {
  if (proxy.protocol.startsWith("socks")) {
    const [userId, password] = loginOf(proxy);
    await SocksClient.createConnection({
      command: "connect",
      existing_socket: socket,
      proxy: { ...addressOf(proxy), type: proxy.protocol.startsWith("socks4") ? 4 : 5, userId, password },
      destination: addressOf(server),
    });
    return;
  }
  const path = `${server.hostname}:${addressOf(server).port}`;
  const headers = { host: path, ...proxyHeaders(proxy) };
  const asking = request({ method: "CONNECT", path, headers, createConnection: () => socket }).end();
  const [{ statusCode, statusMessage }] = await once(asking, "connect");
  if (statusCode !== 200) throw new Error(`the proxy answered ${statusCode} ${statusMessage}`);
}
