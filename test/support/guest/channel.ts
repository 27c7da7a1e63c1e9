import { createServer, type Socket } from "node:net";
import { createInterface } from "node:readline";

export type Channel = ReturnType<typeof openChannel>;

/** Lines of text to and from QEMU, which connects to the Unix socket `path` as it starts. */
export function openChannel(path: string) {
  const listeners = new Set<(line: string) => void>();
  const closed = new AbortController();
  let socket: Socket | undefined;
  const server = createServer((accepted) => {
    server.close();
    socket = accepted.on("close", () => closed.abort());
    createInterface({ input: socket })
      .on("error", () => accepted.destroy())
      .on("line", (line) => {
        for (const listener of listeners) listener(line);
      });
  });
  server.listen(path).unref();

  return {
    path,
    send: (line: string) => socket?.write(`${line}\n`),

    /** The first line from now on that `wanted` accepts, and when it came by `performance.now()`. */
    next(what: string, wanted: (line: string) => boolean, timeoutMs = 120_000) {
      return new Promise<{ line: string; at: number }>((resolve, reject) => {
        const settle = (outcome: () => void) => {
          clearTimeout(timer);
          listeners.delete(onLine);
          closed.signal.removeEventListener("abort", onClose);
          outcome();
        };
        const onLine = (line: string) => wanted(line) && settle(() => resolve({ line, at: performance.now() }));
        const onClose = () => settle(() => reject(new Error(`the guest ended before ${what}`)));
        const timer = setTimeout(() => settle(() => reject(new Error(`timed out waiting for ${what}`))), timeoutMs);
        timer.unref();
        listeners.add(onLine);
        closed.signal.addEventListener("abort", onClose);
        if (closed.signal.aborted) onClose();
      });
    },
  };
}
