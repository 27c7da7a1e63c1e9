import { type ExecFileException, execFile } from "node:child_process";
import { join } from "node:path";
import { messageOf } from "../text/errors.ts";
import { printable } from "../text/printable.ts";
import type { Scan, UsbDevice } from "./device.ts";

export interface LibusbOptions {
  /** The Node executable. */
  readonly execPath: string;
  /** The folder that holds libusb-child.js. */
  readonly distDir: string;
  readonly timeoutMs?: number;
}

const REMEDY = "on Linux, --usb-source sysfs needs no libusb";

/** Scripts whose killed process has yet to end. Starting more behind a stuck one would only fill the memory. */
const lingering = new Set<string>();

/**
 * Each scan is a new process: libusb's list stays frozen where udevd's events do not arrive, as in a pod, and native
 * code that hangs or crashes must not take the agent with it. Never rejects.
 */
export function scanUsbWithLibusb({ execPath, distDir, timeoutMs = 10_000 }: LibusbOptions): Promise<Scan<UsbDevice>> {
  const script = join(distDir, "libusb-child.js");
  return new Promise<Scan<UsbDevice>>((resolve) => {
    if (lingering.has(script)) return resolve(failed("that timed out is still running; a device may need replugging"));
    const child = execFile(
      execPath,
      [script],
      { killSignal: "SIGKILL", windowsHide: true },
      (error, stdout, stderr) => {
        clearTimeout(deadline);
        lingering.delete(script);
        resolve(
          error ? failed(describeExit(error, stderr)) : (readScan(stdout) ?? failed("gave an unreadable answer")),
        );
      },
    );
    // Not execFile's timeout: that waits for the exit, which a process stuck in the kernel may never reach.
    const deadline = setTimeout(() => {
      lingering.add(script);
      child.kill("SIGKILL");
      resolve(failed(`gave no answer in ${timeoutMs / 1000}s; a device may be stuck and need replugging`));
    }, timeoutMs);
  }).catch((error: unknown) => failed(`could not start: ${messageOf(error)}`));
}

function failed(what: string): Scan<UsbDevice> {
  return { devices: [], problems: [printable(`the libusb scan ${what}; ${REMEDY}`)] };
}

function describeExit(error: ExecFileException, stderr: string): string {
  if (error.code === "ERR_CHILD_PROCESS_STDIO_MAXBUFFER") return "gave an answer that is too long";
  if (typeof error.code === "string") return `could not start: ${error.message}`;
  const lines = stderr.split("\n").filter((line) => line.trim() !== "");
  const cause = lines.find((line) => /^\w*Error\b/.test(line)) ?? lines.at(-1);
  const how = error.signal ? `crashed with ${error.signal}` : `ended with exit code ${error.code}`;
  return cause === undefined ? how : `${how}: ${cause.trim().slice(0, 200)}`;
}

function readScan(output: string): Scan<UsbDevice> | undefined {
  try {
    const { devices, problems } = JSON.parse(output);
    if (!devices.every(isUsbDevice) || !problems.every(isText)) return undefined;
    return { devices, problems: problems.map(printable) };
  } catch {
    return undefined;
  }
}

function isUsbDevice(device: Record<keyof UsbDevice, unknown>): boolean {
  const isHex = (value: unknown, digits: number): boolean =>
    isText(value) && value.length === digits && /^[0-9a-f]+$/.test(value);
  return (
    device.bus === "usb" &&
    isText(device.port) &&
    [device.vendorId, device.productId].every((id) => isHex(id, 4)) &&
    Array.isArray(device.interfaceClasses) &&
    [device.class, ...device.interfaceClasses].every((code) => isHex(code, 2)) &&
    [device.manufacturer, device.product, device.serial].every((text) => text === undefined || isText(text)) &&
    [device.drivers, device.deviceFiles, device.serialPaths, device.classCodes ?? []].every(
      (list) => Array.isArray(list) && list.every(isText),
    )
  );
}

function isText(value: unknown): value is string {
  return typeof value === "string";
}
