import { once } from "node:events";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Config } from "../config/config.ts";
import type { UsbDevice } from "../devices/device.ts";
import type { Scanner } from "../devices/scanner.ts";
import type { Status } from "../telemetry/status.ts";
import type { LiveConfig, LoadRuleSource } from "./live-config.ts";
import { Loop } from "./loop.ts";
import { keepMemoryLow } from "./memory.ts";
import type { Output } from "./output.ts";
import { ScanLoop } from "./scan-loop.ts";
import { FileChanges } from "./triggers/file-changes.ts";
import { Hotplug } from "./triggers/hotplug.ts";
import { Poll } from "./triggers/poll.ts";

export interface DaemonParts {
  readonly config: LiveConfig;
  readonly loadDeviceRules?: LoadRuleSource;
  readonly scanner: Scanner;
  /** Each is given a snapshot in this order. */
  readonly outputs: readonly Output[];
  /** Is told of each USB device that the kernel announces, ahead of the scan. Only its IDs are known. */
  readonly onUsbArrival?: (device: UsbDevice, config: Config) => void;
  readonly status: Status;
  readonly signal: AbortSignal;
}

/** Joins the triggers to the scan and the scan to the outputs, and runs until the signal aborts. */
export async function runDaemon(parts: DaemonParts): Promise<void> {
  const { config, scanner, status } = parts;
  const ended = new AbortController();
  const signal = AbortSignal.any([parts.signal, ended.signal]);
  if (signal.aborted) return;
  const stopped = once(signal, "abort");
  const onCrash = (error: unknown): void => status.log.error({ err: error }, "an output failed");
  const guarded = (observe: () => void): void => {
    try {
      observe();
    } catch (error) {
      onCrash(error);
    }
  };
  const outputs = parts.outputs.map((output) => ({
    output,
    loop: new Loop(async () => output.reconcile?.(), onCrash, signal),
  }));

  const scans = new ScanLoop({
    config,
    scanner,
    status,
    signal,
    onScan: (scan) => hotplug.noteScan(scan),
    onSnapshot: (snapshot, current) => {
      if (signal.aborted) return [];
      for (const { output, loop } of outputs) {
        guarded(() => output.observe(snapshot, current));
        loop.wake();
      }
      return outputs.map(({ output }) => output.rescanAt);
    },
  });
  const hotplug = new Hotplug({
    status,
    signal,
    wake: scans.wake,
    wakeFor: scans.wakeFor,
    request: () => config.current.scan,
    onUsbAdd: (announced) => {
      const device = scanner.noteUsbArrival(announced);
      const { onUsbArrival } = parts;
      if (!device || !onUsbArrival || config.current.scan.usbSource !== "sysfs") return false;
      guarded(() => onUsbArrival(device, config.current));
      return true;
    },
  });

  try {
    const { listen } = config.current.settings;
    const isAlive = (): boolean => scans.alive && outputs.every(({ loop }) => loop.alive);
    if (listen) {
      const { serveTelemetry } = await import("../telemetry/server.ts");
      await serveTelemetry(listen, status, isAlive, signal);
    }
    // A scan that is asked for while the outputs start would reach only some of them.
    let markStarted = (): void => {};
    const started = new Promise<void>((resolve) => (markStarted = resolve));
    const rescan = (): Promise<void> => started.then(scans.rescan);
    const rulesRead = config.start(parts.loadDeviceRules, () => void rescan(), signal);
    for (const { output, loop } of outputs) await output.start?.({ signal, requeue: loop.wake, rescan });
    await rulesRead;
    markStarted();

    // Loading the triggers blocks the event loop, so the first snapshot goes first, and its patch gets a turn to be sent.
    await Promise.race([stopped, scans.rescan()]);
    await nextTurn();
    if (signal.aborted) return;
    await hotplug.listen();
    await startFileWatchAndPoll({ ...parts, signal }, scans.wake);
    keepMemoryLow();
    await stopped;
  } finally {
    ended.abort();
    await Promise.all(parts.outputs.map((output) => output.stop?.()));
  }
}

async function startFileWatchAndPoll({ config, scanner, signal }: DaemonParts, wake: () => void): Promise<void> {
  const files = new FileChanges(async () => {
    const before = config.paths;
    const changed = await config.reload();
    if (changed || String(config.paths) !== String(before)) await follow();
    if (changed) wake();
  }, signal);
  const tick = (): void => {
    files.checkUnwatched();
    if (scanner.mayHaveChanged()) wake();
  };
  const poll = new Poll(tick, signal);
  const follow = (): Promise<void> => {
    files.follow(config.paths);
    return poll.follow(config.current.settings.pollSchedule);
  };
  await follow();
  tick();
}
