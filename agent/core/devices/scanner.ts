import { messageOf } from "../text/errors.ts";
import { type AttributesWanted, scanSubsystem, withAttributes } from "./attributes.ts";
import {
  type Device,
  hasIds,
  type IdDevice,
  idOf,
  joinScans,
  type Scan,
  type Unread,
  type UsbDevice,
} from "./device.ts";
import { scanPci } from "./pci.ts";
import { EventCounter, Sysfs } from "./sysfs.ts";
import { scanUsb, USB_DEVICES, withAuthorization } from "./usb.ts";

export interface ScanRequest {
  readonly sysfsRoot: string;
  readonly usbSource: "sysfs" | "libusb";
  readonly subsystems: ReadonlyMap<string, AttributesWanted>;
  /** The subsystems of which only some devices are wanted, with the names of those. */
  readonly onlyNames?: ReadonlyMap<string, readonly string[]>;
  /** Absent if no rule asks for an attribute of a USB or PCI device. */
  readonly attributes?: AttributesWanted;
  readonly modules: boolean;
}

export interface Machine {
  readonly platform: string;
  readonly execPath: string;
  readonly distDir: string;
}

/** Finds this machine's devices. It never throws: whatever goes wrong is one of the scan's problems. */
export class Scanner {
  #sysfs: Sysfs | undefined;
  readonly #events = new EventCounter();
  /** The last scan, if it had no problem. */
  #last: { readonly request: ScanRequest; readonly devices: readonly Device[] } | undefined;
  /** By port: what `add` events have announced since the last scan, and what scans last found. */
  readonly #announced = new Map<string, UsbDevice>();
  readonly #lastAt = new Map<string, UsbDevice>();

  constructor(
    private readonly machine: Machine,
    private readonly openSysfs = (root: string): Sysfs => new Sysfs(root),
  ) {}

  /**
   * `changed` has the ports that kernel events have named since the last scan began. If it is given, what that scan read
   * of the other USB and PCI devices is used again. Their presence, and the attributes that rules ask for, are still read.
   */
  async scan(request: ScanRequest, changed?: ReadonlySet<string>): Promise<Scan> {
    if (this.#sysfs?.root !== request.sysfsRoot) this.#sysfs = this.openSysfs(request.sysfsRoot);
    this.#events.mark(request.sysfsRoot);
    const known = changed && request === this.#last?.request ? this.#last.devices : [];
    const unchanged = known.filter(hasIds).filter(({ port }) => !changed?.has(port));
    const scan = await this.#scanAll(this.#sysfs, request, unchanged);
    this.#last = scan.problems.length === 0 ? { request, devices: scan.devices } : undefined;
    return scan;
  }

  /** False only if the kernel has announced nothing since the last scan began. */
  mayHaveChanged(): boolean {
    return this.#events.mayHaveMoved();
  }

  /** Remembers a device from its `add` event. Gives it back, marked if it is blocked, unless it has already left. */
  noteUsbArrival(announced: UsbDevice): UsbDevice | undefined {
    const device = this.#withAuthorization(announced);
    this.#announced.set(device.port, device);
    return this.#sysfs?.exists(`${USB_DEVICES}/${device.port}`) ? device : undefined;
  }

  /** The devices that arrived and left again too quickly for this scan, as on a loose cable. */
  missedBy(scan: Scan): UsbDevice[] {
    for (const device of scan.devices) {
      if (device.bus !== "usb") continue;
      this.#announced.delete(device.port);
      const known = this.#lastAt.get(device.port);
      if (!known || idOf(known) !== idOf(device) || device.interfaceClasses.length > 0)
        this.#lastAt.set(device.port, device);
    }
    const missed = [...this.#announced.values()].map((device) => {
      const known = this.#lastAt.get(device.port);
      return known && idOf(known) === idOf(device) ? known : device;
    });
    this.#announced.clear();
    return missed;
  }

  /** Neither the kernel's event nor libusb says that a device is blocked. */
  #withAuthorization(device: UsbDevice): UsbDevice {
    try {
      return this.#sysfs ? withAuthorization(this.#sysfs, device) : device;
    } catch {
      // It is leaving, and the next scan will say so.
      return device;
    }
  }

  async #scanWithLibusb(): Promise<Scan<UsbDevice>> {
    const { devices, problems } = await (await import("./libusb.ts")).scanUsbWithLibusb(this.machine);
    const scan = { devices: devices.map((device) => this.#withAuthorization(device)), problems };
    if (problems.length === 0) return scan;
    // Either libusb listed nothing, or each problem is about a device of which it has only the IDs.
    const failed = devices.filter(({ partial }) => partial).map(({ bus, port }) => ({ bus, place: port }));
    return { ...scan, unread: failed.length > 0 ? failed : [{ bus: "usb" }] };
  }

  async #scanAll(sysfs: Sysfs, request: ScanRequest, unchanged: readonly IdDevice[]): Promise<Scan> {
    const libusb = request.usbSource === "libusb";
    const rootProblem = sysfs.rootProblem();
    if (rootProblem) {
      const scan = libusb ? await attempt([{ bus: "usb" }], () => this.#scanWithLibusb()) : undefined;
      // Only Linux has a sysfs, so elsewhere the USB devices are all that there is to find.
      if (scan && this.machine.platform !== "linux") return scan;
      return { devices: scan?.devices ?? [], problems: [rootProblem] };
    }

    const scanBus = (bus: IdDevice["bus"], read: () => Promise<Scan<IdDevice>>): Promise<Scan> =>
      attempt([{ bus }], async () =>
        request.attributes ? withAttributes(sysfs, bus, await read(), request.attributes) : read(),
      );
    const unchangedUsb = byPort(unchanged.filter((device) => device.bus === "usb"));
    const unchangedPci = byPort(unchanged.filter((device) => device.bus === "pci"));
    const scans = [
      await scanBus("usb", () => (libusb ? this.#scanWithLibusb() : scanUsb(sysfs, unchangedUsb))),
      await scanBus("pci", () => scanPci(sysfs, unchangedPci)),
    ];
    for (const [subsystem, wanted] of request.subsystems) {
      const read = (): Promise<Scan> => scanSubsystem(sysfs, subsystem, wanted, request.onlyNames?.get(subsystem));
      scans.push(await attempt([{ bus: "subsystem", subsystem }], read));
    }
    // A failure here hides no device. The rules that ask for modules see that the scan has none.
    const withModules = request.modules ? await attempt([], async () => scanModules(sysfs)) : undefined;
    const scan = withModules ? { ...withModules, ...joinScans([...scans, withModules]) } : joinScans(scans);

    // Checked again, since a root that went away meanwhile looks like every device leaving.
    const lateProblem = sysfs.rootProblem();
    return lateProblem ? { devices: scan.devices, problems: [lateProblem] } : scan;
  }
}

function byPort<Found extends IdDevice>(devices: readonly Found[]): Map<string, Found> {
  return new Map(devices.map((device) => [device.port, device]));
}

/** Turns a failure into a scan that says what it left unread. */
async function attempt(unread: readonly Unread[], read: () => Promise<Scan>): Promise<Scan> {
  try {
    return await read();
  } catch (error) {
    return { devices: [], problems: [messageOf(error)], unread };
  }
}

/** Built-in modules have a folder too, but only loaded ones have an `initstate`. */
function scanModules(sysfs: Sysfs): Scan {
  const all = sysfs.list("module") ?? [];
  const loaded = new Set(all.filter((name) => sysfs.exists(`module/${name}/initstate`)));
  return { devices: [], problems: [], modules: [...loaded], builtInModules: all.filter((name) => !loaded.has(name)) };
}
