import { messageOf } from "../text/errors.ts";
import { type AttributesWanted, withAttributes } from "./attributes.ts";
import { idOf, type Scan, type UsbDevice } from "./device.ts";
import { EventCounter } from "./event-counter.ts";
import { scanPci } from "./pci.ts";
import { scanSubsystem } from "./subsystem.ts";
import { Sysfs } from "./sysfs.ts";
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
  /** By port: what `add` events have announced since the last scan, and what scans last found. */
  readonly #announced = new Map<string, UsbDevice>();
  readonly #lastAt = new Map<string, UsbDevice>();

  constructor(
    private readonly machine: Machine,
    private readonly openSysfs = (root: string): Sysfs => new Sysfs(root),
  ) {}

  async scan(request: ScanRequest): Promise<Scan> {
    if (this.#sysfs?.root !== request.sysfsRoot) this.#sysfs = this.openSysfs(request.sysfsRoot);
    this.#events.mark(request.sysfsRoot);
    return this.#scanAll(this.#sysfs, request);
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

  async #scanWithLibusb(): Promise<Scan> {
    const { devices, problems } = await (await import("./libusb.ts")).scanUsbWithLibusb(this.machine);
    return { devices: devices.map((device) => this.#withAuthorization(device)), problems };
  }

  async #scanAll(sysfs: Sysfs, request: ScanRequest): Promise<Scan> {
    const libusb = request.usbSource === "libusb";
    const rootProblem = sysfs.rootProblem();
    const sources: (() => Scan | Promise<Scan>)[] = [];
    if (libusb) sources.push(() => this.#scanWithLibusb());
    if (!rootProblem) {
      if (!libusb) sources.push(() => scanUsb(sysfs));
      sources.push(() => scanPci(sysfs));
      for (const [name, wanted] of request.subsystems)
        sources.push(() => scanSubsystem(sysfs, name, wanted, request.onlyNames?.get(name)));
      if (request.modules) sources.push(() => ({ devices: [], problems: [], ...readModules(sysfs) }));
    }
    const scans: Scan[] = [];
    for (const source of sources) {
      try {
        const scan = await source();
        scans.push(request.attributes && !rootProblem ? await withAttributes(sysfs, scan, request.attributes) : scan);
      } catch (error) {
        scans.push({ devices: [], problems: [messageOf(error)] });
      }
    }
    // Checked again, since a root that went away meanwhile looks like every device leaving.
    const unusableRoot = libusb && this.machine.platform !== "linux" ? undefined : (rootProblem ?? sysfs.rootProblem());
    const { modules, builtInModules } = scans.find((scan) => scan.modules) ?? {};
    return {
      devices: scans.flatMap((scan) => scan.devices),
      problems: unusableRoot ? [unusableRoot] : scans.flatMap((scan) => scan.problems),
      modules,
      builtInModules,
    };
  }
}

/** Built-in modules have a folder too, but only loaded ones have an `initstate`. */
function readModules(sysfs: Sysfs): Pick<Scan, "modules" | "builtInModules"> {
  const all = sysfs.list("module") ?? [];
  const loaded = new Set(all.filter((name) => sysfs.exists(`module/${name}/initstate`)));
  return { modules: [...loaded], builtInModules: all.filter((name) => !loaded.has(name)) };
}
