import { execFileSync } from "node:child_process";
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";

type Attributes = Record<string, string | Uint8Array | undefined>;

export interface FakeUsb {
  id: string;
  class?: string;
  /** Each one's class, or its class, subclass and protocol in six digits. */
  interfaces?: string[];
  authorized?: "0" | "1";
  driver?: string;
  manufacturer?: string | Uint8Array;
  product?: string | Uint8Array;
  serial?: string | Uint8Array;
  tty?: string;
}

/** Unpacks a recorded tree of test/fixtures into `dir`, and returns its root. */
export function unpackSysfs(name: "homelab" | "qemu-hubs" | "qemu-peripherals", dir: string) {
  execFileSync("tar", ["-xzf", join(import.meta.dirname, "../fixtures", name, "sys.tar.gz"), "-C", dir]);
  return join(dir, "sys");
}

/** A sysfs tree to plug devices into. As in the kernel, a device's bus link comes last and goes first. */
export class FakeSysfs {
  #deviceNumber = 1;

  constructor(readonly root: string) {
    for (const folder of ["bus/usb/devices", "bus/pci/devices", "class", "devices"]) {
      mkdirSync(join(root, folder), { recursive: true });
    }
  }

  plugUsb(port: string, { id, class: deviceClass = "00", interfaces = ["ff"], driver, tty, ...strings }: FakeUsb) {
    const [idVendor, idProduct] = id.split(":");
    const path = `devices/usb/${port}`;
    const devnum = String(++this.#deviceNumber);
    this.write(path, {
      idVendor,
      idProduct,
      bDeviceClass: deviceClass,
      busnum: port.split("-")[0],
      devnum,
      authorized: "1",
      ...strings,
    });
    for (const [index, code] of interfaces.entries()) {
      const name = `${port}:1.${index}`;
      const [bInterfaceClass, bInterfaceSubClass, bInterfaceProtocol] = code.match(/../g);
      const bInterfaceNumber = String(index).padStart(2, "0");
      this.write(`${path}/${name}`, { bInterfaceClass, bInterfaceSubClass, bInterfaceProtocol, bInterfaceNumber });
      if (driver) this.link(`${path}/${name}/driver`, `bus/usb/drivers/${driver}`);
      if (tty && index === 0) {
        const serialPort = tty.startsWith("ttyUSB") ? `${path}/${name}/${tty}` : `${path}/${name}`;
        if (tty.startsWith("ttyUSB")) this.write(serialPort, { port_number: "0" });
        this.write(`${serialPort}/tty/${tty}`, { dev: "188:0", uevent: `DEVNAME=${tty}` });
        this.link(`class/tty/${tty}`, `${serialPort}/tty/${tty}`);
      }
      this.link(`bus/usb/devices/${name}`, `${path}/${name}`);
    }
    this.link(`bus/usb/devices/${port}`, path);
  }

  unplugUsb(port: string) {
    this.remove(`bus/usb/devices/${port}`);
    for (let index = 0; index < 8; index++) this.remove(`bus/usb/devices/${port}:1.${index}`);
    this.remove(`devices/usb/${port}`);
  }

  plugPci(address: string, device: { id: string; class: string; driver?: string; physfn?: string; totalVfs?: number }) {
    const [vendor, product] = device.id.split(":");
    const path = `devices/pci/${address}`;
    this.write(path, {
      vendor: `0x${vendor}`,
      device: `0x${product}`,
      class: `0x${device.class.padEnd(6, "0")}`,
      subsystem_vendor: `0x${vendor}`,
      subsystem_device: "0x0000",
      sriov_totalvfs: device.totalVfs?.toString(),
    });
    if (device.driver) this.link(`${path}/driver`, `bus/pci/drivers/${device.driver}`);
    if (device.physfn) this.link(`${path}/physfn`, `devices/pci/${device.physfn}`);
    this.link(`bus/pci/devices/${address}`, path);
  }

  unplugPci(address: string) {
    this.remove(`bus/pci/devices/${address}`);
    this.remove(`devices/pci/${address}`);
  }

  /** Text gets the kernel's closing newline; bytes are written as they are. */
  write(folder: string, attributes: Attributes) {
    mkdirSync(join(this.root, folder), { recursive: true });
    for (const [name, value] of Object.entries(attributes)) {
      if (value !== undefined)
        writeFileSync(join(this.root, folder, name), typeof value === "string" ? `${value}\n` : value);
    }
  }

  link(path: string, target: string) {
    const from = join(this.root, path);
    mkdirSync(dirname(from), { recursive: true });
    rmSync(from, { force: true });
    symlinkSync(relative(dirname(from), join(this.root, target)), from);
  }

  remove(path: string) {
    rmSync(join(this.root, path), { recursive: true, force: true });
  }
}
