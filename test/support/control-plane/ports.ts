import { randomInt } from "node:crypto";
import { createServer } from "node:net";

/** A free loopback port below the ephemeral range, where no outgoing connection takes it while its server restarts. */
export async function freePort(): Promise<number> {
  const port = randomInt(10_000, 32_000);
  const free = await new Promise<boolean>((resolve, reject) => {
    const probe = createServer();
    probe.on("error", (error: NodeJS.ErrnoException) => (error.code === "EADDRINUSE" ? resolve(false) : reject(error)));
    probe.listen(port, "127.0.0.1", () => probe.close(() => resolve(true)));
  });
  return free ? port : freePort();
}
