import { randomInt } from "node:crypto";
import { createServer, type ListenOptions, type Server } from "node:net";

/** A free loopback port below the ephemeral range, where no outgoing connection takes it while its server restarts. */
export async function freePort(): Promise<number> {
  const port = randomInt(10_000, 32_000);
  // An abstract socket, held until this process ends, keeps every other test from drawing the same port.
  const claim = await listen({ path: `\0hwlabel-port-${port}` });
  claim?.unref();
  const probe = claim && (await listen({ port, host: "127.0.0.1" }));
  if (!probe) return freePort();
  await new Promise((resolve) => probe.close(resolve));
  return port;
}

/** Undefined if the address is taken. */
function listen(address: ListenOptions) {
  return new Promise<Server | undefined>((resolve, reject) => {
    const server = createServer();
    server.on("error", (error: NodeJS.ErrnoException) =>
      error.code === "EADDRINUSE" ? resolve(undefined) : reject(error),
    );
    server.listen(address, () => resolve(server));
  });
}
