import { basename } from "node:path";
import { FakeSysfs } from "../support/sysfs.ts";

/** A file of a driver. `#` stands for the lowest free number of its major, as the kernel gives them. */
export interface FileSpec {
  folder: string;
  name: string;
  subsystem: string;
  major: number;
  attributes?: Record<string, string>;
  /** Written two folders up, where a serial converter has it. */
  portNumber?: number;
}

export interface InterfaceSpec {
  class: string;
  subclass?: string;
  protocol?: string;
  driver?: string;
  files?: FileSpec[];
  /** The folders in which its driver has put devices that have no file, such as `net`. */
  folders?: string[];
}

export interface Stick {
  id: string;
  serial?: string;
  product?: string;
  interfaces: InterfaceSpec[];
}

export const file = (subsystem: string, major: number, name: string, folder = `${subsystem}/${basename(name)}`) => ({
  subsystem,
  major,
  name,
  folder,
});

export const serialPort = (portNumber = 0): FileSpec => ({
  ...file("tty", 188, "ttyUSB#", "ttyUSB#/tty/ttyUSB#"),
  portNumber,
});

export const ftdi = (serial?: string): Stick => ({
  id: "0403:6001",
  serial,
  interfaces: [{ class: "ff", driver: "ftdi_sio", files: [serialPort()] }],
});

export const CONTROLLERS = ["0000:00:05.0", "0000:00:06.0"];

/** A sysfs that numbers buses, addresses and files as the kernel does, and that knows whose each number is. */
export class Machine {
  readonly sysfs: FakeSysfs;
  #buses: string[] = [];
  #addresses: number[] = [];
  #events = 0;
  #owners = new Map<string, { owner: object; links: string[] }>();
  #plugged = new Map<Stick, { port: string; folder: string; place: string }>();

  constructor(readonly root: string) {
    this.sysfs = new FakeSysfs(root);
    this.boot(CONTROLLERS);
  }

  /** The controllers get their bus numbers in this order, and the sticks that are in them are found again. */
  boot(controllers: string[]) {
    const plugged = [...this.#plugged].reverse();
    for (const [stick] of plugged) this.unplug(stick);
    for (const [index, controller] of this.#buses.entries())
      this.sysfs.remove(`devices/pci/${controller}/usb${index + 1}`);
    this.#buses = controllers;
    this.#addresses = controllers.map(() => 1);
    for (const [index, serial] of controllers.entries()) {
      const folder = `devices/pci/${serial}/usb${index + 1}`;
      this.sysfs.write(folder, {
        idVendor: "1d6b",
        idProduct: "0002",
        bDeviceClass: "09",
        serial,
        busnum: `${index + 1}`,
        devnum: "1",
      });
      this.sysfs.link(`bus/usb/devices/usb${index + 1}`, folder);
    }
    this.sysfs.write("dev/char", {});
    for (const [stick, { place }] of plugged) this.plug(stick, place);
  }

  /** `place` is the index of a controller and a chain of ports: `0/3`, or `1/2.4`. */
  plug(stick: Stick, place: string) {
    const [controllerIndex, chain] = place.split("/");
    const controller = CONTROLLERS[Number(controllerIndex)];
    const bus = this.#buses.indexOf(controller) + 1;
    const port = `${bus}-${chain}`;
    const folder = `devices/pci/${controller}/usb${bus}/${port}`;
    const numberOf = (address: number) => `c189:${(bus - 1) * 128 + address - 1}`;
    let address = this.#addresses[bus - 1];
    do address = (address % 127) + 1;
    while (address === 1 || this.#owners.has(numberOf(address)));
    this.#addresses[bus - 1] = address;

    const [idVendor, idProduct] = stick.id.split(":");
    const { serial, product } = stick;
    this.sysfs.write(folder, {
      idVendor,
      idProduct,
      bDeviceClass: "00",
      serial,
      product,
      busnum: `${bus}`,
      devnum: `${address}`,
      dev: numberOf(address).slice(1),
    });
    this.#own(numberOf(address), stick, folder);
    for (const [
      index,
      { subclass = "00", protocol = "00", driver, files = [], folders = [], ...rest },
    ] of stick.interfaces.entries()) {
      const path = `${folder}/${port}:1.${index}`;
      this.sysfs.write(path, {
        bInterfaceClass: rest.class,
        bInterfaceSubClass: subclass,
        bInterfaceProtocol: protocol,
        bInterfaceNumber: `0${index}`,
      });
      if (driver) this.sysfs.link(`${path}/driver`, `bus/usb/drivers/${driver}`);
      for (const name of folders) this.sysfs.write(`${path}/${name}`, {});
      this.addFiles(stick, path, files);
    }
    this.sysfs.link(`bus/usb/devices/${port}`, folder);
    this.#plugged.set(stick, { port, folder, place });
    this.#announce();
  }

  unplug(stick: Stick) {
    const { port, folder } = this.#plugged.get(stick);
    this.sysfs.remove(`bus/usb/devices/${port}`);
    for (const [number, { owner, links }] of this.#owners) {
      if (owner !== stick) continue;
      for (const link of links) this.sysfs.remove(link);
      this.#owners.delete(number);
    }
    this.sysfs.remove(folder);
    this.#plugged.delete(stick);
    this.#announce();
  }

  addFiles(owner: object, parent: string, files: FileSpec[]) {
    for (const { folder, name, subsystem, major, attributes, portNumber } of files) {
      const type = subsystem === "block" ? "b" : "c";
      let minor = 0;
      while (this.#owners.has(`${type}${major}:${minor}`)) minor++;
      const [path, DEVNAME] = [`${parent}/${folder}`, name].map((text) => text.replaceAll("#", `${minor}`));
      this.sysfs.write(path, {
        dev: `${major}:${minor}`,
        uevent: `MAJOR=${major}\nMINOR=${minor}\nDEVNAME=${DEVNAME}`,
        ...attributes,
      });
      if (portNumber !== undefined) this.sysfs.write(`${path}/../..`, { port_number: `${portNumber}` });
      this.sysfs.link(`${path}/subsystem`, `class/${subsystem}`);
      this.#own(`${type}${major}:${minor}`, owner, path, `class/${subsystem}/${basename(path)}`);
    }
    this.#announce();
  }

  /** Whom the kernel would reach through a node such as `c188:0`. */
  ownerOf(number: string) {
    return this.#owners.get(number)?.owner;
  }

  /** Where a stick is, if it is plugged in. */
  whereIs(stick: Stick) {
    return this.#plugged.get(stick);
  }

  #own(number: string, owner: object, folder: string, ...more: string[]) {
    const links = [`dev/${number.startsWith("b") ? "block" : "char"}/${number.slice(1)}`, ...more];
    for (const link of links) this.sysfs.link(link, folder);
    this.#owners.set(number, { owner, links });
  }

  #announce() {
    this.sysfs.write("kernel", { uevent_seqnum: `${++this.#events}` });
  }
}
