#!/usr/bin/env node
import { runCli } from "./cli/program.ts";
import { codeOf } from "./text/errors.ts";
import { printableLines } from "./text/printable.ts";

const stop = new AbortController();
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => stop.abort());
process.stdout.on("error", (error) => process.exit(codeOf(error) === "EPIPE" ? 0 : 1));

runCli(process.argv.slice(2), {
  env: process.env,
  platform: process.platform,
  execPath: process.execPath,
  distDir: import.meta.dirname,
  signal: stop.signal,
  print: (text) => process.stdout.write(text),
  tell: (message) => process.stderr.write(`${printableLines(message)}\n`),
  readStdin: async () => Buffer.concat(await process.stdin.toArray()),
}).then((code) => process.stdout.write("", () => process.stderr.write("", () => process.exit(code))));
