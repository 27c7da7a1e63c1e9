#!/usr/bin/env node
import { runCli } from "./cli/program.ts";
import { codeOf } from "./text/errors.ts";
import { printableLines } from "./text/printable.ts";

let stop: AbortController | undefined;
process.stdout.on("error", (error) => process.exit(codeOf(error) === "EPIPE" ? 0 : 1));

runCli(process.argv.slice(2), {
  env: process.env,
  platform: process.platform,
  execPath: process.execPath,
  distDir: import.meta.dirname,
  get signal() {
    if (!stop) for (const name of ["SIGINT", "SIGTERM"]) process.once(name, () => stop?.abort());
    stop ??= new AbortController();
    return stop.signal;
  },
  print: (text) => process.stdout.write(text),
  tell: (message) => process.stderr.write(`${printableLines(message)}\n`),
  readStdin: async () => Buffer.concat(await process.stdin.toArray()),
}).then((code) => process.stdout.write("", () => process.stderr.write("", () => exit(code))));

/** Node's own exit waits for its I/O threads, and so for ever if a device has left one stuck in a read. */
async function exit(code: number): Promise<void> {
  for (let tries = 0; process.getActiveResourcesInfo().includes("FSReqCallback"); tries++) {
    if (tries < 20) await new Promise((resolve) => setTimeout(resolve, 25));
    else
      await import("koffi")
        .then(({ default: koffi }) => koffi.load(null).func("_exit", "void", ["int"])(code))
        .catch(() => process.kill(process.pid, "SIGKILL"));
  }
  process.exit(code);
}
