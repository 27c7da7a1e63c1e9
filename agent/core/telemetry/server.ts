import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import type { ListenAddress } from "../config/settings.ts";
import { Failure, messageOf } from "../text/errors.ts";
import type { Status } from "./status.ts";

const TIMEOUT_MS = 5000;
const MAX_CONNECTIONS = 64;

export async function serveTelemetry(
  address: ListenAddress,
  status: Status,
  isAlive: () => boolean,
  signal: AbortSignal,
): Promise<void> {
  const answer = async (path: string): Promise<[code: number, body: string]> => {
    if (path === "/metrics") return [200, await status.registry.metrics()];
    if (path === "/healthz") return isAlive() ? [200, "ok\n"] : [503, "the loop is stuck\n"];
    if (path === "/readyz") return status.ready ? [200, "ok\n"] : [503, "not ready; see the log\n"];
    return [404, "not found; try /healthz, /readyz or /metrics\n"];
  };
  const limits = { headersTimeout: TIMEOUT_MS, requestTimeout: TIMEOUT_MS, connectionsCheckingInterval: 120_000 };
  const server = createServer(limits, async ({ method, url = "" }, response) => {
    const [code, body] =
      method === "GET" || method === "HEAD" ? await answer(url.split("?")[0] ?? "") : [405, "use GET\n"];
    response
      .writeHead(code, { "content-type": status.registry.contentType, "content-length": Buffer.byteLength(body) })
      .end(body);
  });
  server.setTimeout(TIMEOUT_MS);

  // The oldest connection makes way, so that slow clients cannot lock the kubelet's probes out.
  const sockets = new Set<Socket>();
  server.on("connection", (socket) => {
    sockets.add(socket.once("close", () => sockets.delete(socket)));
    const [oldest] = sockets;
    if (oldest && sockets.size > MAX_CONNECTIONS) sockets.delete(oldest.destroy());
  });

  await once(server.listen({ ...address, signal }), "listening").catch((error: unknown) => {
    throw new Failure(`cannot listen: ${messageOf(error)}; give --listen a free port on an address of this machine`);
  });
  server.on("error", (error) => status.logOnce("listen", "warn", [`the metrics port failed: ${error.message}`]));
  status.log.info({ port: (server.address() as AddressInfo).port }, "serving probes and metrics");
}
