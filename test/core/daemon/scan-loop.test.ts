import { read } from "node:fs";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { ScanLoop } from "../../../agent/core/daemon/scan-loop.ts";
import { Scanner } from "../../../agent/core/devices/scanner.ts";
import { Sysfs } from "../../../agent/core/devices/sysfs.ts";
import { createLogger } from "../../../agent/core/telemetry/logger.ts";
import { Status } from "../../../agent/core/telemetry/status.ts";
import { configFrom } from "../../support/devices.ts";
import { scratchDir } from "../../support/scratch.ts";
import { FakeSysfs } from "../../support/sysfs.ts";

const MACHINE = { platform: "linux", execPath: "", distDir: "" };
const GPU = "0000:01:00.0";

async function setUp(configText = "") {
  const sysfs = new FakeSysfs(`${scratchDir()}/sys`);
  const config = { current: await configFrom(configText, { sysfsRoot: sysfs.root }) };
  const readInThread = vi.fn(read);
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const rescanTimes = [];
  let onScan = (_scan) => {};
  const nextScan = () => new Promise((resolve) => (onScan = resolve));
  const loop = new ScanLoop({
    config,
    scanner: new Scanner(MACHINE, (root) => new Sysfs(root, 30_000, readInThread)),
    onScan: (scan) => onScan(scan),
    onSnapshot: () => rescanTimes.splice(0),
    status: new Status(createLogger("error", () => {})),
    signal: stop.signal,
  });
  const afterEvents = (...paths) => {
    loop.wakeFor(paths);
    return nextScan();
  };
  return { sysfs, config, loop, readInThread, rescanTimes, nextScan, afterEvents };
}

/** Two sticks and a GPU that have been scanned, and have then all changed. */
async function withUnscannedChanges(configText) {
  const rig = await setUp(configText);
  const { sysfs, loop } = rig;
  for (const port of ["1-1", "1-2"]) sysfs.plugUsb(port, { id: "0403:6001", serial: "old" });
  sysfs.plugPci(GPU, { id: "10de:2204", class: "03", driver: "old" });
  await loop.rescan();
  for (const port of ["1-1", "1-2"]) sysfs.write(`devices/usb/${port}`, { serial: "new" });
  sysfs.link(`devices/pci/${GPU}/driver`, "bus/pci/drivers/new");
  return rig;
}

const agesIn = ({ devices }) => devices.map((device) => device.serial ?? device.drivers[0]);

test.each([
  [["/devices/usb/1-2"], ["old", "new", "old"]],
  [["/devices/usb/1-1/1-1:1.0"], ["new", "old", "old"]],
  [
    [`/devices/pci/${GPU}/drm/card0`, "/devices/usb/1-2"],
    ["old", "new", "new"],
  ],
])("after events at %j, only the devices on those paths are read anew", async (paths, ages) => {
  const { afterEvents } = await withUnscannedChanges();
  expect(agesIn(await afterEvents(...paths))).toEqual(ages);
});

test("an event that comes during a scan counts for the next one", async () => {
  const { afterEvents, loop, nextScan } = await withUnscannedChanges();
  const first = afterEvents("/devices/usb/1-1");
  loop.wakeFor(["/devices/usb/1-2"]);
  expect([agesIn(await first), agesIn(await nextScan())]).toEqual([
    ["new", "old", "old"],
    ["new", "new", "old"],
  ]);
});

test("a scan that something else asks for too reads everything", async () => {
  const { afterEvents, loop, nextScan } = await withUnscannedChanges();
  const first = afterEvents("/devices/usb/1-1");
  loop.wake();
  loop.wakeFor(["/devices/usb/1-1"]);
  await first;
  expect(agesIn(await nextScan())).toEqual(["new", "new", "new"]);
});

test("so does one that an output wants at a given time", async () => {
  const { afterEvents, rescanTimes, nextScan } = await withUnscannedChanges();
  rescanTimes.push(performance.now());
  await afterEvents("/devices/usb/1-1");
  expect(agesIn(await nextScan())).toEqual(["new", "new", "new"]);
});

test("so does the first one under a new config", async () => {
  const { sysfs, config, afterEvents } = await withUnscannedChanges();
  config.current = await configFrom("", { sysfsRoot: sysfs.root });
  expect(agesIn(await afterEvents("/devices/usb/1-1"))).toEqual(["new", "new", "new"]);
});

test("a device that could not be read is a problem until it can, whatever the events name", async () => {
  const { loop, readInThread, afterEvents } = await withUnscannedChanges();
  readInThread.mockImplementation((...args) => args[5](new Error("EIO"), 0));
  await loop.rescan();
  expect((await afterEvents(`/devices/pci/${GPU}`)).problems).toHaveLength(2);
  readInThread.mockImplementation(read);
  expect(agesIn(await afterEvents(`/devices/pci/${GPU}`))).toEqual(["new", "new", "new"]);
});

test("arrivals, departures and the attributes that rules ask for are seen with no event of their own", async () => {
  const rule = `rules: {name: fast, match: {pci: "10de:2204", attributes: {current_link_width: "16"}}}`;
  const { sysfs, afterEvents } = await withUnscannedChanges(rule);
  sysfs.unplugUsb("1-2");
  sysfs.plugUsb("1-3", { id: "0403:6001" });
  sysfs.write(`devices/pci/${GPU}`, { current_link_width: "16" });
  expect((await afterEvents("/devices/usb/1-1")).devices).toMatchObject([
    { port: "1-1" },
    { port: "1-3" },
    { port: GPU, attributes: new Map([["current_link_width", "16"]]) },
  ]);
});

test("while every change has its event, such a scan finds what a whole one does", async () => {
  const stick = fc.record({
    id: fc.constantFrom("0403:6001", "10c4:ea60"),
    serial: fc.constantFrom("A", "B", undefined),
    driver: fc.constantFrom("ftdi_sio", undefined),
    authorized: fc.constantFrom("0", "1"),
  });
  const change = fc.tuple(fc.constantFrom("1-1", "1-1.1", "1-11"), fc.option(stick));
  const history = fc.array(fc.array(change, { minLength: 1, maxLength: 3 }), { maxLength: 8 });
  const property = fc.asyncProperty(history, async (bursts) => {
    const { sysfs, config, afterEvents } = await setUp();
    for (const burst of bursts) {
      for (const [port, plugged] of burst) {
        sysfs.unplugUsb(port);
        if (plugged) sysfs.plugUsb(port, plugged);
      }
      const scan = await afterEvents(...burst.map(([port]) => `/devices/usb/${port}`));
      expect(scan).toEqual(await new Scanner(MACHINE).scan(config.current.scan));
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 25 });
});
