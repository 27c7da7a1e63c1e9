import { hasIds, idOf, type Scan, type UsbDevice, unreadOf } from "../../devices/device.ts";
import type { ScanRequest } from "../../devices/scanner.ts";
import { bareUsbDevice } from "../../devices/usb.ts";
import type { Status } from "../../telemetry/status.ts";
import { messageOf } from "../../text/errors.ts";
import { listenToKernel } from "./netlink.ts";

export interface HotplugParts {
  readonly request: () => Pick<ScanRequest, "subsystems" | "modules">;
  /** Says whether the device is being labelled from this event alone. */
  readonly onUsbAdd: (device: UsbDevice) => boolean;
  readonly wake: () => void;
  /** For a quicker scan, in which only the devices on these sysfs paths are read anew. */
  readonly wakeFor: (paths: readonly string[]) => void;
  readonly status: Status;
  readonly signal: AbortSignal;
}

// A disk's last child, or a driver that udev has to load, comes about a second after the device.
const SETTLE_MS = 1500;
// A USB device's drivers bind in a burst of events. Scanning at each would take the processor from its label's patch.
const BURST_MS = 50;
// A single change with no event proves nothing, since a scan can see a change just before its event arrives.
const UNANNOUNCED_CHANGES = 2;

/** Turns kernel events into wakes, and notices when the socket is open but gets none, as in a user namespace. */
export class Hotplug {
  #listening = false;
  #settleTimer: NodeJS.Timeout | undefined;
  #burstTimer: NodeJS.Timeout | undefined;
  #burstEndsAt = 0;
  /** The sysfs paths of the events that no scan has been told of yet. */
  readonly #paths: string[] = [];
  #eventWhileSettling = false;
  #eventSinceScan = false;
  #unannounced = 0;
  #lastDevices: string | undefined;
  #warnedOfPolling = false;

  constructor(private readonly parts: HotplugParts) {
    parts.signal.addEventListener("abort", () => [this.#settleTimer, this.#burstTimer].forEach(clearTimeout));
  }

  async listen(): Promise<void> {
    const onFailure = (error: unknown): void => {
      this.#listening = false;
      this.#fallBackToPolling(`cannot hear kernel events: ${messageOf(error).split("\n")[0]}`);
    };
    try {
      await listenToKernel({ onMessages: this.handle, onFailure }, this.parts.signal);
      this.#listening = true;
      this.parts.status.hotplug = true;
      this.parts.status.log.info("listening for kernel events");
    } catch (error) {
      onFailure(error);
    }
  }

  /** A message is `action@path`, then `KEY=value` lines, each ended by a zero byte. */
  readonly handle = (messages: readonly string[], overflowed: boolean): void => {
    const { subsystems, modules } = this.parts.request();
    let relevant = overflowed;
    let scanNow = false;
    for (const message of messages) {
      const subsystem = /\0SUBSYSTEM=([^\0]*)/.exec(message)?.[1] ?? "";
      const onBus = subsystem === "usb" || subsystem === "pci";
      if (!onBus && !subsystems.has(subsystem) && !(modules && subsystem === "module")) continue;
      relevant = true;
      this.#paths.push(message.slice(message.indexOf("@") + 1, message.indexOf("\0")));
      if (onBus) this.#eventSinceScan = true;
      // From a USB device's `add` to its `bind` the kernel holds its lock, so a scan would only wait for that.
      if (subsystem === "usb" && message.startsWith("add@")) {
        const device = announcedDevice(message);
        if (device && this.parts.onUsbAdd(device)) this.#beginBurst();
      } else scanNow = true;
    }
    if (overflowed) {
      this.parts.status.log.warn("kernel events were lost, so everything is scanned again");
      this.parts.wake();
    } else if (scanNow) this.#scanAfterBurst();
    if (relevant) this.#scanWhenSettled();
  };

  noteScan(scan: Scan): void {
    // A device that a scan missed would look like one that came or went with no event.
    const mayHaveMissedOne = unreadOf(scan).some(
      ({ bus, place }) =>
        bus !== "subsystem" && !scan.devices.some((device) => hasIds(device) && device.port === place),
    );
    if (!this.#listening || mayHaveMissedOne) return;
    const devices = scan.devices
      .filter(hasIds)
      .map((device) => `${device.port} ${idOf(device)}`)
      .sort()
      .join();
    if (this.#eventSinceScan) this.#unannounced = 0;
    else if (devices !== (this.#lastDevices ?? devices)) this.#unannounced++;
    this.#eventSinceScan = false;
    this.#lastDevices = devices;
    if (this.#unannounced < UNANNOUNCED_CHANGES) this.parts.status.hotplug = true;
    else this.#fallBackToPolling("devices change with no kernel event, as happens in a user namespace or a sandbox");
  }

  #beginBurst(): void {
    const now = performance.now();
    if (now >= this.#burstEndsAt) this.#burstEndsAt = now + BURST_MS;
  }

  #scanAfterBurst(): void {
    if (this.#burstTimer) return;
    const scan = (): void => {
      this.#burstTimer = undefined;
      this.parts.wakeFor(this.#paths.splice(0));
    };
    const waitMs = this.#burstEndsAt - performance.now();
    if (waitMs > 0) this.#burstTimer = setTimeout(scan, waitMs);
    else scan();
  }

  /** This scan reads everything. Further events add one more, and do not postpone it, or a flapping device would prevent it. */
  #scanWhenSettled(): void {
    this.#eventWhileSettling = this.#settleTimer !== undefined;
    this.#settleTimer ??= setTimeout(() => {
      this.#settleTimer = undefined;
      if (this.#eventWhileSettling) this.#scanWhenSettled();
      this.parts.wake();
    }, SETTLE_MS);
  }

  #fallBackToPolling(why: string): void {
    this.parts.status.hotplug = false;
    if (!this.#warnedOfPolling) this.parts.status.log.warn(`polling only: ${why}`);
    this.#warnedOfPolling = true;
  }
}

/** The `add` of a whole USB device, which has `PRODUCT=403/6001/600` in hex and `TYPE=0/0/0` in decimal. */
function announcedDevice(message: string): UsbDevice | undefined {
  const port = /^add@[^\0]*\/(\d+-[\d.]+)\0/.exec(message)?.[1];
  const [, vendor, product] = /\0PRODUCT=(\w+)\/(\w+)/.exec(message) ?? [];
  if (!port || !vendor || !product) return undefined;
  const deviceClass = Number(/\0TYPE=(\d+)/.exec(message)?.[1] ?? 0).toString(16);
  return {
    ...bareUsbDevice(port, vendor.padStart(4, "0"), product.padStart(4, "0"), deviceClass.padStart(2, "0")),
    partial: true,
  };
}
