#!/usr/bin/env node
import { setMaxListeners } from "node:events";
import { runCli } from "./cli/program.ts";
import { codeOf, messageOf } from "./core/text/errors.ts";
import { printableLines } from "./core/text/printable.ts";

// A reader of the log that has stalled must not cost the memory that the work needs.
const MAX_UNWRITTEN_BYTES = 1024 * 1024;
// After a signal, output that nobody reads may delay the exit for this long.
const FLUSH_MS = 1000;

// Every loop and watch listens to one abort signal. Node 20 would take that for a leak, and warn in the JSON log.
setMaxListeners(0);

let stop: AbortController | undefined;
const unread = new AbortController();
process.stdout.on("error", (error) => unread.abort(error));
process.stderr.on("error", () => {});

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
  unread: unread.signal,
  print: (text) => unread.signal.aborted || process.stdout.write(text),
  tell,
  openStdin: () => process.stdin,
}).then(finish);

function tell(message: string): void {
  if (process.stderr.writableLength < MAX_UNWRITTEN_BYTES) process.stderr.write(`${printableLines(message)}\n`);
}

async function finish(code: number): Promise<void> {
  if (stop?.signal.aborted) setTimeout(() => exit(code), FLUSH_MS);
  await flushed(process.stdout);
  // A reader that has had enough, such as head, is no failure. A full disk is.
  const lost = unread.signal.aborted && codeOf(unread.signal.reason) !== "EPIPE";
  if (lost) tell(`hwlabel: cannot write the result: ${messageOf(unread.signal.reason)}`);
  await flushed(process.stderr);
  await exit(code || Number(lost));
}

/** A write's error is emitted a tick after its callback. */
function flushed(stream: NodeJS.WriteStream): Promise<void> {
  return new Promise((resolve) => stream.write("", () => setImmediate(resolve)));
}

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
