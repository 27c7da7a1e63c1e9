// One scan, printed as JSON for libusb.ts.
import { existsSync, readdirSync } from "node:fs";
import { createRequire } from "node:module";
import { messageOf } from "../text/errors.ts";
import type { Scan, UsbDevice } from "./device.ts";
import { enumerate, type Libusb } from "./libusb-enumerate.ts";

const SYSFS_USB = "/sys/bus/usb/devices";

async function scan(): Promise<Scan<UsbDevice>> {
  let libusb: Libusb;
  try {
    libusb = createRequire(import.meta.url)("usb").usb;
  } catch (error) {
    const [cause] = messageOf(error).split("\n");
    const remedy = "install the optional package usb and, on Linux, libudev.so.1, or use --usb-source sysfs";
    return { devices: [], problems: [`cannot load libusb: ${cause}; ${remedy}`] };
  }
  return enumerate(libusb, kernelPorts());
}

/** The devices that Linux lists, where it can be asked. */
function kernelPorts(): string[] | undefined {
  if (!existsSync("/sys/bus")) return undefined;
  return existsSync(SYSFS_USB) ? readdirSync(SYSFS_USB).filter((name) => !name.includes(":")) : [];
}

// Exits by force, as libusb's event thread may still wait on a device.
scan().then((found) => process.stdout.write(JSON.stringify(found), () => process.exit(0)));
