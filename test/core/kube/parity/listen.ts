import { once } from "node:events";
import type { AddressInfo, Server, Socket } from "node:net";
import { onTestFinished } from "vitest";

/** Listens on loopback until the running test ends, and gives the port. */
export async function listen(server: Server, host: "127.0.0.1" | "::1" = "127.0.0.1") {
  const sockets: Socket[] = [];
  server.on("connection", (socket) => sockets.push(socket.on("error", () => {})));
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server.listen(0, host), "listening");
  return (server.address() as AddressInfo).port;
}
