import { readFileSync, statSync } from "node:fs";
import { uptime } from "node:os";
import { basename, dirname, join } from "node:path";
import { replaceFile } from "../../core/daemon/replace-file.ts";
import type { Sysfs } from "../../core/devices/sysfs.ts";
import type { DeviceContents, SlottedFile } from "../../core/offers/contents.ts";
import type { Status } from "../../core/telemetry/status.ts";
import { codeOf, messageOf } from "../../core/text/errors.ts";
import type { Networks } from "./broadcast.ts";
import { UdevDatabase } from "./database.ts";
import { type Action, eventBytes, recordName, recordText, type UdevDevice } from "./formats.ts";
import { describeDevice, isUsbInterface, type Subject, usbInterfacesIn } from "./rules.ts";

/** An offered device that is plugged in, with the files that its holders may have. */
export interface PresentDevice {
  readonly key: string;
  readonly contents: DeviceContents;
  /** Set where only these interfaces of a USB device are offered. */
  readonly interfaces?: readonly number[];
  readonly files: readonly SlottedFile[];
}

/** A running container that has devices. */
export interface UdevHolder {
  /** No other container ever has it. */
  readonly id: string;
  /** Any of its processes, if it still has one. */
  readonly findPid: () => number | undefined;
  /** Each as `KEY.SLOT`. */
  readonly files: readonly string[];
  /** Whether it can open those of its files that are plugged in. */
  readonly renewed: boolean;
}

interface Part extends Subject {
  /** Whose folder has its record: the key of the offered device, or the ID of a companion. */
  readonly owner: string;
  /** Set if only holders of this file hear of it. */
  readonly slot?: string;
}

interface Entry extends Pick<Part, "owner" | "slot"> {
  /** Of its folder. sysfs gives each new folder a new inode, even where a replug leaves the path as it was. */
  readonly inode: number;
  readonly device: UdevDevice;
}

interface Described {
  /** These outlast an unplug, since holders have their folders mounted. */
  readonly owners: readonly string[];
  /** A parent comes before its children. */
  readonly entries: readonly Entry[];
}

type UdevEvent = readonly [Action, Entry];

/**
 * Stands in for udevd in each holder: it keeps the records of the holder's devices, and tells it when they come and go.
 * What it knows is saved, so that a replug is announced even if it happened while the plugin was down. A failure here
 * is logged, and never keeps a device from a container.
 */
export class Udev {
  readonly #database: UdevDatabase;
  readonly #statePath: string;
  /** By key. */
  #described = new Map<string, Described>();
  /** For each holder, the devices that it takes to be plugged in. */
  #told = new Map<string, readonly Entry[]>();
  #isSaved = true;
  #sequenceNumber = 0;

  constructor(
    folder: string,
    private readonly networks: Networks,
    private readonly status: Pick<Status, "logOnce">,
  ) {
    this.#database = new UdevDatabase(folder);
    this.#statePath = `${folder}/state.json`;
    try {
      const { described, told } = JSON.parse(readFileSync(this.#statePath, "utf8"));
      this.#described = new Map(described);
      this.#told = new Map(told);
    } catch {
      // There is none after a boot, and then no holder is running either.
    }
  }

  mountsFor(owners: readonly string[]): { hostPath: string; containerPath: string }[] {
    return this.#database.mountsFor(owners);
  }

  /** The links that udev makes for the file `KEY.SLOT`, such as `/dev/v4l/by-id/NAME`. */
  linksOf(file: string): string[] {
    const key = keyOf(file);
    const entry = this.#described.get(key)?.entries.find(({ slot }) => `${key}.${slot}` === file);
    return entry?.device.links.map((link) => `/dev/${link}`) ?? [];
  }

  /** Brings the records up to date. A held device that is no longer offered, or cannot be read, keeps them until it leaves. */
  keep(present: readonly PresentDevice[], sysfs: Sysfs, isHeld: (key: string) => boolean): void {
    const problems: string[] = [];
    const described = new Map<string, Described>();
    for (const device of present) {
      try {
        const fresh = describe(sysfs, device, this.#described.get(device.key));
        if (fresh) described.set(device.key, fresh);
      } catch (error) {
        problems.push(`cannot describe the device ${device.key} for udev: ${messageOf(error)}`);
      }
    }
    try {
      // These come last, so that a file that is offered anew under another key keeps its holder's record.
      for (const [key, { owners, entries }] of this.#described) {
        if (described.has(key) || !isHeld(key)) continue;
        const remaining = entries.filter(({ device, inode }) => inodeOf(sysfs, device.folder) === inode);
        described.set(key, { owners, entries: remaining });
      }
      if (JSON.stringify([...described]) !== JSON.stringify([...this.#described])) this.#isSaved = false;
      this.#described = described;
      this.#database.write(recordsByOwner(described));
    } catch (error) {
      problems.push(`cannot write udev's records: ${messageOf(error)}`);
    }
    this.status.logOnce("udev records", "warn", problems);
  }

  /** Tells each of the node's holders what has changed for it. Call it once their filters and files have been renewed. */
  announce(holders: readonly UdevHolder[]): void {
    const problems: string[] = [];
    const told = new Map<string, readonly Entry[]>();
    const sent = new Set<string>();
    for (const holder of holders) {
      const current = this.#entriesOf(holder);
      // A container has just read the records when it is first seen.
      const before = this.#told.get(holder.id) ?? current;
      // Some programs try only once to open what was added, so that event waits.
      const after = holder.renewed ? current : current.filter((entry) => includes(before, entry));
      const events = eventsBetween(before, after);
      if (events.length > 0 || !this.#told.has(holder.id)) this.#isSaved = false;
      try {
        const pid = events.length > 0 ? holder.findPid() : undefined;
        if (pid) this.#send(pid, events, sent);
        told.set(holder.id, after);
      } catch (error) {
        told.set(holder.id, before);
        const processHasEnded = codeOf(error) === "ENOENT";
        if (!processHasEnded)
          problems.push(`cannot send udev's events to the container ${holder.id}: ${messageOf(error)}`);
      }
    }
    this.#told = told;
    try {
      this.#save();
    } catch (error) {
      problems.push(`cannot save udev's state: ${messageOf(error)}`);
    }
    this.status.logOnce("udev events", "warn", problems);
  }

  #entriesOf({ files }: UdevHolder): Entry[] {
    const keys = new Set(files.map(keyOf));
    return [...keys].flatMap((key) => {
      const entries = this.#described.get(key)?.entries ?? [];
      return entries.filter(({ slot }) => slot === undefined || files.includes(`${key}.${slot}`));
    });
  }

  /** The containers of a pod share its network namespace, and must not hear one event from each of them. */
  #send(pid: number, events: readonly UdevEvent[], sent: Set<string>): void {
    const network = this.networks.idOf(pid);
    const messages: Buffer[] = [];
    for (const [action, { device, inode }] of events) {
      const identity = `${network} ${action} ${inode}`;
      if (!sent.has(identity)) messages.push(eventBytes(action, device, ++this.#sequenceNumber));
      sent.add(identity);
    }
    if (messages.length > 0) this.networks.broadcast(pid, messages);
  }

  #save(): void {
    if (this.#isSaved) return;
    const text = JSON.stringify({ described: [...this.#described], told: [...this.#told] });
    replaceFile(this.#statePath, text, { mode: 0o600 });
    this.#isSaved = true;
  }
}

/** Undefined if the device has left since it was scanned. Each folder is described once for as long as it exists. */
function describe(sysfs: Sysfs, present: PresentDevice, before: Described | undefined): Described | undefined {
  const parts = partsOf(sysfs, present);
  const entries: Entry[] = [];
  for (const part of parts) {
    const { folder, file, owner, slot } = part;
    const inode = inodeOf(sysfs, folder);
    if (inode === undefined) continue;
    const known = before?.entries.find((entry) => entry.inode === inode && entry.device.number === file?.number);
    const device = known?.device ?? describeDevice(sysfs, part, Math.round(uptime() * 1e6));
    if (device) entries.push({ owner, slot, inode, device });
  }
  // Another device may have taken the port, and so the folder. It cannot have taken the USB address too.
  const { folder, address } = present.contents;
  if (address && sysfs.attribute(`${folder}/dev`) !== address) return undefined;
  const owners = new Set([...(before?.owners ?? []), present.key, ...parts.map(({ owner }) => owner)]);
  return { owners: [...owners], entries };
}

/** The device's files, and those of their parents that programs listen for. */
function partsOf(sysfs: Sysfs, { key, contents, interfaces, files }: PresentDevice): Part[] {
  const parts = new Map<string, Part>();
  const addInterfaces = (top: Pick<Part, "folder" | "owner">): void => {
    for (const name of usbInterfacesIn(sysfs, top.folder)) add({ folder: `${top.folder}/${name}`, owner: top.owner });
  };
  const add = (part: Part): void => void parts.set(part.folder, part);

  // A device whose interfaces are offered apart belongs to none of their holders.
  const raw = contents.files.find(({ kind }) => kind === "usb");
  if (raw && !interfaces) {
    add({ folder: contents.folder, owner: key, file: raw, usbDevice: contents.usbDevice });
    addInterfaces({ folder: contents.folder, owner: key });
  }
  for (const file of files) {
    // A stand-in for a file that has gone has no path.
    if (!file.path) continue;
    const { folder: top, usbDevice } = file.companion ?? contents;
    const owner = file.companion?.id ?? key;
    const folder = join(top, file.folder);
    const [firstStep = ""] = file.folder.split("/");
    if (isUsbInterface(firstStep)) add({ folder: `${top}/${firstStep}`, owner });
    if (basename(folder).startsWith("controlC")) add({ folder: dirname(folder), owner, usbDevice });
    add({ folder, owner, slot: file.slot, file, usbDevice });
    if (file.kind === "usb") addInterfaces({ folder, owner });
  }
  return [...parts.values()];
}

function recordsByOwner(described: ReadonlyMap<string, Described>): Map<string, Map<string, string>> {
  const byOwner = new Map<string, Map<string, string>>();
  for (const { owners, entries } of described.values()) {
    for (const owner of owners) byOwner.set(owner, byOwner.get(owner) ?? new Map());
    // The plugin does not read disks, and a record that names no file system tells a program that the disk is blank.
    for (const { owner, device } of entries.filter((entry) => entry.device.subsystem !== "block"))
      byOwner.get(owner)?.set(recordName(device), recordText(device));
  }
  return byOwner;
}

/** In udevd's order. Sound servers take a card only at the `change` that follows the last of its files. */
function eventsBetween(before: readonly Entry[], after: readonly Entry[]): UdevEvent[] {
  const removed = before.filter((entry) => !includes(after, entry)).reverse();
  const added = after.filter((entry) => !includes(before, entry));
  const cards = added.filter(({ device }) => device.properties.SOUND_INITIALIZED);
  return [
    ...removed.map((entry): UdevEvent => ["remove", entry]),
    ...added.map((entry): UdevEvent => ["add", entry]),
    ...cards.map((entry): UdevEvent => ["change", entry]),
  ];
}

function keyOf(file: string): string {
  return file.slice(0, file.indexOf("."));
}

function includes(entries: readonly Entry[], { inode }: Entry): boolean {
  return entries.some((entry) => entry.inode === inode);
}

function inodeOf(sysfs: Sysfs, folder: string): number | undefined {
  return statSync(sysfs.path(folder), { throwIfNoEntry: false })?.ino;
}
