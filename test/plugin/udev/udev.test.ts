import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { filesOf, folderOf } from "../../../agent/core/devices/device-files.ts";
import { Sysfs } from "../../../agent/core/devices/sysfs.ts";
import { scanUsb } from "../../../agent/core/devices/usb.ts";
import { type PresentDevice, Udev, type UdevHolder } from "../../../agent/plugin/udev/udev.ts";
import { file, ftdi, Machine, type Stick, serialPort } from "../machine.ts";

const POD = 10;
const OWN = ftdi("own");
const STRANGER = ftdi("stranger");

function createRig() {
  // Like sysfs, and unlike a disk's file system, tmpfs does not give a new folder the inode of one that has just gone.
  const dir = mkdtempSync("/dev/shm/hwlabel-test-");
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const machine = new Machine(`${dir}/sys`);
  const sysfs = new Sysfs(machine.root);
  const warnings: string[] = [];
  let heard: string[] = [];
  const networks = {
    // The processes 10 to 19 are of one pod.
    idOf: (pid: number) => Math.floor(pid / 10),
    broadcast(pid: number, messages: Buffer[]) {
      if (rig.sendFailure) throw rig.sendFailure;
      const property = (message: Buffer, name: string) => new RegExp(`\0${name}=([^\0]*)`).exec(`${message}`)?.[1];
      for (const message of messages)
        heard.push(`${networks.idOf(pid)}: ${property(message, "ACTION")} ${basename(property(message, "DEVPATH"))}`);
    },
  };
  const open = () => new Udev(`${dir}/udev`, networks, { logOnce: (_topic, _level, texts) => warnings.push(...texts) });

  const rig = {
    dir,
    machine,
    warnings,
    udev: open(),
    sendFailure: undefined as Error | undefined,
    restart: () => Object.assign(rig, { udev: open() }),

    plug(stick: Stick, place: string) {
      machine.plug(stick, place);
      const { folder, port } = machine.whereIs(stick);
      const interfaces = stick.interfaces.map((_, index) => `${folder}/${port}:1.${index}`);
      for (const path of [folder, ...interfaces]) machine.sysfs.link(`${path}/subsystem`, "bus/usb");
    },

    /** A stick as a scan shows it. Its key is its serial, and each file's slot is its kind and interface. */
    async scan(stick: Stick, kinds = ["serial"]): Promise<PresentDevice> {
      const usbDevice = (await scanUsb(sysfs)).devices.find(({ serial }) => serial === stick.serial);
      const folder = folderOf(sysfs, usbDevice);
      const files = filesOf(sysfs, usbDevice, folder).map((each) => ({
        ...each,
        slot: each.kind + (/:1\.(\d)/.exec(each.folder)?.[1] ?? ""),
      }));
      const contents = { folder, address: files[0].number.slice(1), files, usbDevice, reaches: [], unbound: false };
      return { key: stick.serial, contents, files: files.filter(({ kind }) => kinds.includes(kind)) };
    },

    keep: (present: PresentDevice[], held = ["own"]) => rig.udev.keep(present, sysfs, (key) => held.includes(key)),

    /** What each network namespace hears. By default the holder is of the stick `own`. */
    announce(...holders: (Partial<UdevHolder> & { pid?: number })[]) {
      heard = [];
      const files = ["own.serial0"];
      rig.udev.announce(
        holders.map(({ pid = POD, ...holder }) => ({
          id: `${pid}`,
          findPid: () => pid,
          files,
          renewed: true,
          ...holder,
        })),
      );
      return heard;
    },

    /** The records that a container with these owners' mounts can read, by name. */
    recordsOf(...owners: string[]) {
      const mounts = new Map(
        rig.udev.mountsFor(owners).map(({ containerPath, hostPath }) => [containerPath, hostPath]),
      );
      const data = `${mounts.get("/run/udev")}/data`;
      const readable = readdirSync(data).flatMap((name) => {
        const target = readlinkSync(`${data}/${name}`);
        const folder = mounts.get(dirname(target));
        return folder ? [[name, readFileSync(`${folder}/${basename(target)}`, "utf8")]] : [];
      });
      return Object.fromEntries(readable);
    },
  };
  return rig;
}

/** The stick `own` is at ttyUSB0, and its holder has been seen. */
async function createRigWithHolder() {
  const rig = createRig();
  rig.plug(OWN, "0/1");
  rig.keep([await rig.scan(OWN)]);
  expect(rig.announce({})).toEqual([]);
  return rig;
}

const REMOVED = ["1: remove ttyUSB0", "1: remove 1-1:1.0", "1: remove 1-1"];
const ADDED = ["1: add 1-1", "1: add 1-1:1.0", "1: add ttyUSB0"];

test("a container has the records of its own devices and of no other, with one resource or two", async () => {
  const rig = createRig();
  rig.plug(OWN, "0/1");
  rig.plug(STRANGER, "0/2");
  rig.keep([await rig.scan(OWN), await rig.scan(STRANGER)], []);
  expect(Object.keys(rig.recordsOf("own"))).toEqual(["+usb:1-1:1.0", "c188:0", "c189:1"]);
  expect(rig.recordsOf("own")["c188:0"]).toContain("E:ID_SERIAL_SHORT=own\n");
  expect(Object.keys(rig.recordsOf("own", "stranger"))).toHaveLength(6);
  expect(rig.udev.linksOf("own.serial0")).toEqual(["/dev/serial/by-id/usb-0403_6001_own-if00-port0"]);
});

test("any uid can read the records, whatever the plugin's umask", async () => {
  const before = process.umask(0o077);
  const { dir } = await createRigWithHolder().finally(() => process.umask(before));
  const modeOf = (path: string) => statSync(`${dir}/udev/${path}`).mode & 0o777;
  expect(["shared", "shared/data", "records/own", "records/own/c188:0"].map(modeOf)).toEqual([
    0o755, 0o755, 0o755, 0o644,
  ]);
});

test("a holder hears its device leave and return, and nothing of the one that takes its number", async () => {
  const rig = await createRigWithHolder();
  const mounted = statSync(`${rig.dir}/udev/records/own`).ino;
  rig.machine.unplug(OWN);
  rig.plug(STRANGER, "0/1");
  rig.keep([await rig.scan(STRANGER)]);
  expect(rig.announce({})).toEqual(REMOVED);
  expect(rig.recordsOf("own")).toEqual({});

  rig.plug(OWN, "0/2");
  rig.keep([await rig.scan(STRANGER), await rig.scan(OWN)]);
  expect(rig.announce({})).toEqual(["1: add 1-2", "1: add 1-2:1.0", "1: add ttyUSB1"]);
  expect(Object.keys(rig.recordsOf("own"))).toEqual(["+usb:1-2:1.0", "c188:1", "c189:3"]);
  expect(statSync(`${rig.dir}/udev/records/own`).ino).toBe(mounted);
  expect(rig.announce({})).toEqual([]);
  expect(rig.warnings).toEqual([]);
});

test("an add waits until the holder can open the file, even where the replug changed no name", async () => {
  const rig = await createRigWithHolder();
  rig.machine.unplug(OWN);
  rig.plug(OWN, "0/1");
  rig.keep([await rig.scan(OWN)]);
  expect(rig.announce({ renewed: false })).toEqual(REMOVED);
  expect(rig.announce({ renewed: false })).toEqual([]);
  expect(rig.announce({})).toEqual(ADDED);
});

test("a restart of the plugin is not heard, but a replug during it is", async () => {
  const rig = await createRigWithHolder();
  const records = rig.recordsOf("own");
  rig.restart();
  rig.keep([await rig.scan(OWN)]);
  expect(rig.announce({})).toEqual([]);
  expect(rig.recordsOf("own")).toEqual(records);

  rig.machine.unplug(OWN);
  rig.plug(OWN, "0/1");
  rig.restart();
  rig.keep([await rig.scan(OWN)]);
  expect(rig.announce({})).toEqual([...REMOVED, ...ADDED]);
});

test("a held device that is no longer offered keeps its records until it leaves, and its folder until it is free", async () => {
  const rig = await createRigWithHolder();
  rig.keep([]);
  expect(rig.announce({})).toEqual([]);
  expect(Object.keys(rig.recordsOf("own"))).toHaveLength(3);
  rig.machine.unplug(OWN);
  rig.keep([]);
  expect(rig.announce({})).toEqual(REMOVED);
  rig.keep([], []);
  expect(readdirSync(`${rig.dir}/udev/records`)).toEqual([]);
});

test("a scan that is out of date does not give a holder the device that has taken the port", async () => {
  const rig = await createRigWithHolder();
  const outdated = await rig.scan(OWN);
  rig.machine.unplug(OWN);
  rig.plug(STRANGER, "0/1");
  rig.keep([outdated]);
  expect(rig.announce({})).toEqual(REMOVED);
  expect(rig.recordsOf("own")).toEqual({});
});

test("two containers of a pod hear each event once, and another pod hears it too", async () => {
  const rig = await createRigWithHolder();
  const holders = [{ pid: POD }, { pid: POD + 1 }, { pid: POD + 10 }];
  rig.announce(...holders);
  rig.machine.unplug(OWN);
  rig.keep([]);
  expect(rig.announce(...holders)).toEqual([...REMOVED, ...REMOVED.map((line) => line.replace("1:", "2:"))]);
});

test("the holders of two interfaces of one stick each have only their own", async () => {
  const rig = createRig();
  const radios = { ...OWN, interfaces: [0, 1].map(() => ({ class: "ff", driver: "cp210x", files: [serialPort()] })) };
  rig.plug(radios, "0/1");
  const whole = await rig.scan(radios);
  rig.keep(whole.files.map((each, index) => ({ ...whole, key: `radio${index}`, interfaces: [index], files: [each] })));
  expect(Object.keys(rig.recordsOf("radio0"))).toEqual(["+usb:1-1:1.0", "c188:0"]);
  expect(Object.keys(rig.recordsOf("radio1"))).toEqual(["+usb:1-1:1.1", "c188:1"]);
});

test("a holder hears of no file that it was not given, and a disk has no record", async () => {
  const rig = createRig();
  const disk = { class: "08", driver: "usb-storage", files: [file("block", 8, "sda")] };
  const stick = { ...OWN, interfaces: [...OWN.interfaces, disk] };
  rig.keep([]);
  rig.announce({});
  rig.plug(stick, "0/1");
  rig.keep([await rig.scan(stick, ["serial", "block"])]);
  expect(rig.announce({})).toEqual(["1: add 1-1", "1: add 1-1:1.0", "1: add 1-1:1.1", "1: add ttyUSB0"]);
  expect(Object.keys(rig.recordsOf("own"))).not.toContain("b8:0");
});

test("a sound card is announced as changed after the last of its files, which is what sound servers wait for", async () => {
  const rig = createRig();
  const files = ["controlC0", "pcmC0D0p"].map((name) => file("sound", 116, `snd/${name}`, `sound/card0/${name}`));
  const stick = { ...OWN, interfaces: [{ class: "01", driver: "snd-usb-audio", files }] };
  const holder = { files: ["own.sound0"] };
  rig.keep([]);
  rig.announce(holder);
  rig.plug(stick, "0/1");
  rig.machine.sysfs.link(`${rig.machine.whereIs(stick).folder}/1-1:1.0/sound/card0/subsystem`, "class/sound");
  rig.keep([await rig.scan(stick, ["sound"])]);
  expect(rig.announce(holder).slice(2)).toEqual([
    "1: add card0",
    "1: add controlC0",
    "1: add pcmC0D0p",
    "1: change card0",
  ]);
});

test("a companion's record is shared by its holders, and its folder stays while their own devices are away", async () => {
  const rig = createRig();
  rig.plug(OWN, "0/1");
  rig.plug(STRANGER, "0/2");
  const [own, shared] = [await rig.scan(OWN), await rig.scan(STRANGER)];
  const companion = { ...shared.contents, id: "with-1", name: "shared" };
  rig.keep([{ ...own, files: [...own.files, { ...shared.files[0], slot: "with-1-serial0", companion }] }]);
  rig.machine.unplug(OWN);
  rig.keep([]);
  expect(Object.keys(rig.recordsOf("own", "with-1"))).toEqual(["+usb:1-2:1.0", "c188:1"]);
});

test("what could not be written or sent is logged, and tried again", async () => {
  const rig = await createRigWithHolder();
  rig.machine.unplug(OWN);
  rig.plug(OWN, "0/1");
  mkdirSync(`${rig.dir}/udev/spare`);
  rig.sendFailure = new Error("setns: EPERM");
  rig.keep([await rig.scan(OWN)]);
  expect(rig.announce({})).toEqual([]);
  expect(rig.warnings).toEqual([
    expect.stringContaining("cannot write udev's records"),
    "cannot send udev's events to the container 10: setns: EPERM",
  ]);

  rmSync(`${rig.dir}/udev/spare`, { recursive: true });
  rig.sendFailure = undefined;
  rig.keep([await rig.scan(OWN)]);
  expect(rig.announce({})).toEqual([...REMOVED, ...ADDED]);
  expect(Object.keys(rig.recordsOf("own"))).toEqual(["+usb:1-1:1.0", "c188:0", "c189:2"]);
});

test("a damaged state file costs only the events that were due", async () => {
  const rig = await createRigWithHolder();
  writeFileSync(`${rig.dir}/udev/state.json`, '{"described":[["ow');
  rig.restart();
  rig.keep([await rig.scan(OWN)]);
  expect(rig.announce({})).toEqual([]);
  expect(Object.keys(rig.recordsOf("own"))).toHaveLength(3);
});
