import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { waitFor } from "./wait.ts";

/** The bundle under test: the test run's own, or else the one that `npm run build` made. */
export const distDir = process.env.TEST_DIST ?? join(import.meta.dirname, "../../dist");
export const executable = join(distDir, "hwlabel.js");

export interface Launch {
  env?: Record<string, string>;
  stdin?: string | Uint8Array;
  cwd?: string;
  /** Another copy of the product. */
  program?: string;
}

/** Starts the built product with none of this machine's credentials in reach. */
export function startHwlabel(args: string[], { env, stdin, cwd, program = executable }: Launch = {}) {
  const child = spawn(process.execPath, [program, ...args], { cwd, env: { PATH: process.env.PATH, ...env } });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name].setEncoding("utf8").on("data", (chunk) => {
      output[name] += chunk;
    });
  }
  child.stdin.on("error", () => {}).end(stdin);
  const exited = once(child, "close").then(([code]) => ({ code: code as number | null, ...output }));
  const logs = () =>
    output.stderr
      .split("\n")
      .slice(0, -1)
      .filter((line) => line.startsWith("{"))
      .map((line) => JSON.parse(line));
  return {
    pid: child.pid as number,
    output,
    exited,
    logs,
    alive: () => child.exitCode === null && child.signalCode === null,
    waitForLog: (pattern: RegExp) =>
      waitFor(`a log line like ${pattern}`, () => logs().find((line) => pattern.test(line.msg))).catch((error) => {
        throw new Error(`${error.message} in:\n${output.stderr}`);
      }),
    stop(signal: NodeJS.Signals = "SIGTERM") {
      child.kill(signal);
      return exited;
    },
  };
}

export function runHwlabel(args: string[], launch?: Launch) {
  return startHwlabel(args, launch).exited;
}
