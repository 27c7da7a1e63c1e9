import { spawn } from "node:child_process";
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { waitFor } from "../wait.ts";

export type Daemon = ReturnType<typeof startDaemon>;

/** Starts a server that cannot outlive this process, however that ends. */
export function startDaemon(command: string, args: string[], logFile: string, { ipc = false } = {}) {
  const log = openSync(logFile, "a");
  const child = spawn(command, args, { detached: true, stdio: ["ignore", log, log, ...(ipc ? ["ipc" as const] : [])] });
  closeSync(log);
  const disarm = child.pid ? whenAbandoned('kill -KILL "$0"', String(child.pid)) : () => {};
  let ending: string | undefined;
  const exited = new Promise<string>((resolve) => {
    child.on("error", (error) => resolve(error.message));
    child.on("exit", (code, signal) => resolve(signal ?? `exit code ${code}`));
  }).then((how) => {
    ending = how;
    disarm();
  });
  const failure = (what: string, cause?: unknown) => {
    const tail = readFileSync(logFile, "utf8").trimEnd().split("\n").slice(-20).join("\n");
    return new Error(`${basename(logFile, ".log")} ${what}; its last lines:\n${tail}`, { cause });
  };
  return {
    child,
    /** Waits for `isReady`, but not for a server that has died. */
    async ready(isReady: () => unknown, timeoutMs = 150_000) {
      await waitFor("readiness", () => ending ?? isReady(), timeoutMs).catch((error) => {
        throw failure("did not become ready", error.cause);
      });
      if (ending) throw failure(`ended with ${ending}`);
    },
    async stop(signal: NodeJS.Signals = "SIGKILL") {
      child.kill(signal);
      const impatience = setTimeout(() => child.kill("SIGKILL"), 10_000);
      await exited;
      clearTimeout(impatience);
    },
  };
}

/** A private folder that goes with `remove()`, or else with this process. */
export function stateDir(prefix: string) {
  const path = mkdtempSync(join(tmpdir(), prefix));
  // The pause lets the daemons that write here be killed first.
  const disarm = whenAbandoned('sleep 1; rm -rf "$0"', path);
  return {
    path,
    remove() {
      rmSync(path, { recursive: true, force: true });
      disarm();
    },
  };
}

/** A shell waits on a pipe from this process, which closes even on SIGKILL, when no exit handler would run. */
function whenAbandoned(script: string, argument: string) {
  const guard = spawn("/bin/sh", ["-c", `read -r _ || { ${script}; }`, argument], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  guard.unref();
  (guard.stdin as Socket).on("error", () => {}).unref();
  return () => void guard.stdin.end("\n");
}
