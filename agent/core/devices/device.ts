/** IDs and classes are lower-case hex. Strings are trimmed, and absent rather than empty. */
interface BusDevice {
  readonly vendorId: string;
  readonly productId: string;
  /** Where it is plugged in: `1-3.2` or `0000:01:00.0`. */
  readonly port: string;
  readonly drivers: readonly string[];
  readonly deviceFiles: readonly string[];
  /** Only those that rules ask for. */
  readonly attributes?: ReadonlyMap<string, string>;
  readonly unreadAttributes?: readonly string[];
}

export interface UsbDevice extends BusDevice {
  readonly bus: "usb";
  /** bDeviceClass, two digits. */
  readonly class: string;
  /** One for each interface, in interface order. */
  readonly interfaceClasses: readonly string[];
  /** Absent where they count up from 0, as on most devices; see `interfaceNumbersOf`. */
  readonly interfaceNumbers?: readonly number[];
  /** Class, subclass and protocol, six digits, of the device unless its class is 00, and of each interface. */
  readonly classCodes?: readonly string[];
  /** Its address on the bus, which every replug changes. */
  readonly deviceNumber?: number;
  readonly manufacturer?: string;
  readonly product?: string;
  readonly serial?: string;
  /** The names that udev gives its serial ports under /dev/serial/by-id. */
  readonly serialPaths: readonly string[];
  /** Only its IDs are known so far. */
  readonly partial?: true;
  /** The kernel has not authorized it, as under USBGuard, so nothing can use it. */
  readonly blocked?: true;
}

export interface PciDevice extends BusDevice {
  readonly bus: "pci";
  /** Class, subclass and programming interface: six digits. */
  readonly class: string;
  readonly subsystemVendorId?: string;
  readonly subsystemProductId?: string;
  readonly virtualFunction: boolean;
  readonly sriovTotalVfs?: string;
}

/** Any device under /sys/class or /sys/bus, with only the attributes that rules ask for. */
export interface SubsystemDevice {
  readonly bus: "subsystem";
  readonly subsystem: string;
  readonly name: string;
  /** The port of the USB or PCI device that it belongs to. */
  readonly parent?: string;
  readonly drivers: readonly string[];
  readonly attributes: ReadonlyMap<string, string>;
  /** Those that rules ask for and that could not be read, so that their values are unknown. */
  readonly unreadAttributes?: readonly string[];
}

export type IdDevice = UsbDevice | PciDevice;
export type Device = IdDevice | SubsystemDevice;

/** A part of the machine that a scan could not read, or not in full. Each field narrows it down. */
export interface Unread {
  readonly bus?: Device["bus"];
  readonly subsystem?: string;
  /** One device, by `placeNameOf`. */
  readonly place?: string;
}

/** A scan is incomplete if it has problems. */
export interface Scan<Found extends Device = Device> {
  readonly devices: readonly Found[];
  readonly problems: readonly string[];
  /** Where those problems are. If a scan with problems does not say, they may be anywhere. */
  readonly unread?: readonly Unread[];
  /** Loaded kernel modules; read only when a NodeFeatureRule asks. */
  readonly modules?: readonly string[];
  /** Read with them: the built-in modules that sysfs shows, which are those with a parameter or a version. */
  readonly builtInModules?: readonly string[];
}

export function unreadOf({ problems, unread }: Scan): readonly Unread[] {
  return unread ?? (problems.length > 0 ? [{}] : []);
}

export function joinScans(scans: readonly Scan[]): Scan {
  const devices = scans.flatMap((scan) => scan.devices);
  const problems = scans.flatMap((scan) => scan.problems);
  return problems.length > 0 ? { devices, problems, unread: scans.flatMap(unreadOf) } : { devices, problems };
}

/** The device's name in the sysfs folder that lists it. */
export function placeNameOf(device: Device): string {
  return hasIds(device) ? device.port : device.name;
}

export function hasIds(device: Device): device is IdDevice {
  return device.bus !== "subsystem";
}

export function idOf(device: Pick<IdDevice, "vendorId" | "productId">): string {
  return `${device.vendorId}:${device.productId}`;
}

export function interfaceNumbersOf({ interfaceNumbers, interfaceClasses }: UsbDevice): readonly number[] {
  return interfaceNumbers ?? [...interfaceClasses.keys()];
}

/** The field `interfaceNumbers`, for a device that skips a number. */
export function irregularNumbers(interfaceNumbers: readonly number[]): Pick<UsbDevice, "interfaceNumbers"> {
  return interfaceNumbers.some((number, index) => number !== index) ? { interfaceNumbers } : {};
}

export function isHub(device: Device): boolean {
  return device.bus === "usb" && device.class === "09";
}
