import fc from "fast-check";
import { expect, test } from "vitest";
import { containerPaths } from "../../../agent/core/offers/container-paths.ts";
import * as layouts from "../../plugin/layouts.ts";
import { file, type Machine, serialPort } from "../../plugin/machine.ts";
import { machineWith, offeredOn, offering, offersOn, plug } from "./offers-on.ts";

test("a GPU with a `path` has one name under by-path for each node, by which Intel's OpenCL runtime finds it once", async () => {
  const second = (machine: Machine) => layouts.gpu(machine, "8086:3e92", "i915", { index: 1 });
  const { paths, at } = await offersOn(machineWith(second), "offer: [{name: gpu-intel, path: /dev/dri/renderD128}]");
  expect(paths.toSorted()).toEqual([
    "/dev/dri/by-path/pci-0000:04:00.0-card",
    "/dev/dri/by-path/pci-0000:04:00.0-render",
    "/dev/dri/card1",
    "/dev/dri/renderD128",
    "/dev/dri/renderD129",
  ]);
  expect(at("/dev/dri/by-path/pci-0000:04:00.0-render")).toBe("/dev/dri/renderD129");
});

test.each([
  ["/dev/i2c-1", "/dev/i2c-7"],
  ["/dev/hidraw3", "/dev/hidraw0"],
  ["/dev/ttyACM1", "/dev/ttyACM0"],
])("on an I2C bridge, the path %s leads to %s", async (path, hostPath) => {
  const { at } = await offersOn(machineWith(plug(layouts.i2cBridge)), offering("{class: hid}", `path: ${path}`));
  expect(at(path)).toBe(hostPath);
});

test("a `path` that is a port's by-id name leads to that port", async () => {
  const path = "/dev/serial/by-id/usb-2c7c_0125-if02-port0";
  const { at, warnings } = await offersOn(machineWith(plug(layouts.modem)), offering("{class: ff}", `path: ${path}`));
  expect({ file: at(path), warnings }).toEqual({ file: "/dev/ttyUSB2", warnings: [] });
});

test.each([0, 2])("a `path` gives all files of the kernel's sound card %i its number, and no other", async (card) => {
  const root = machineWith(
    plug(() => layouts.webcam(card)),
    layouts.alsaTimer,
  );
  const { offers, devices } = await offeredOn(root, "offer: [{name: audio, path: /dev/snd/controlC0}]");
  const placed = containerPaths(offers[0], devices, offers);
  expect(placed.map(({ paths }) => paths)).toEqual([["/dev/snd/controlC0"], ["/dev/snd/pcmC0D0c"], ["/dev/snd/timer"]]);
  for (const { paths, lastingPaths } of placed.slice(0, 2)) expect(lastingPaths).toEqual(paths);
});

test("no file of a device is ever lost to another's name", async () => {
  const driverFile = fc.oneof(
    fc.nat(1).map((index) => layouts.videoNode(index)),
    fc.nat(1).map((index) => layouts.videoNode(index, "v4l-subdev#")),
    fc.nat(1).map(serialPort),
    fc.constantFrom(
      file("tty", 166, "ttyACM#"),
      file("hidraw", 245, "hidraw#"),
      file("i2c-dev", 89, "i2c-#"),
      file("drm", 226, "dri/renderD#"),
      file("media", 240, "media#"),
    ),
  );
  const stick = fc.record({
    interfaces: fc.array(fc.array(driverFile, { minLength: 1, maxLength: 4 }), { minLength: 1, maxLength: 2 }),
    pcms: fc.option(fc.subarray(["D0p", "D0c", "D1p"])),
  });
  const names = ["video#", "ttyUSB#", "hidraw#", "i2c-#", "dri/renderD#", "snd/controlC#", "snd/pcmC#D0p", "thing"];
  const path = fc.tuple(fc.constantFrom(...names), fc.nat(2)).map(([name, n]) => `/dev/${name.replace("#", `${n}`)}`);

  const property = fc.asyncProperty(
    fc.array(stick, { minLength: 1, maxLength: 3 }),
    path,
    fc.array(path, { maxLength: 3 }),
    async (sticks, path, taken) => {
      let count = 0;
      const root = machineWith((machine) => {
        for (const [index, { interfaces, pcms }] of sticks.entries()) {
          const lists = pcms ? [...interfaces, layouts.soundCard(sticks.length - 1 - index, ...pcms)] : interfaces;
          count += lists.flat().length;
          const specs = lists.map((files) => ({ class: "ff", driver: "any", files }));
          machine.plug({ id: "1234:5678", interfaces: specs }, `0/${index + 1}`);
        }
      });
      const files = "files: [serial, video, drm, sound, hidraw, other]";
      const { offers, devices } = await offeredOn(root, offering("{usb: '1234:5678'}", `${files}, path: ${path}`));
      const placed = containerPaths(offers[0], devices, offers, taken);
      const reached = placed.filter(({ paths }) => paths.length > 0);
      expect(new Set(reached.map(({ file }) => file.number)).size).toBe(count);
      expect(new Set(placed.map(({ key, file }) => `${key} ${file.slot}`)).size).toBe(count);

      const all = [...new Set(taken), ...placed.flatMap(({ paths }) => paths)];
      expect(new Set(all).size).toBe(all.length);
      if (!taken.some((other) => other.startsWith("/dev/snd/"))) expect(all).toContain(path);

      // All of a sound card's files have one number, which is no other card's.
      const cardOf = (name: string) => /C(\d+)/.exec(name)?.[1];
      const cards = placed.filter(({ file }) => file.kind === "sound");
      const pairs = new Set(cards.map(({ file, paths }) => `${cardOf(file.path)} ${cardOf(paths[0])}`));
      expect(pairs.size).toBe(sticks.filter(({ pcms }) => pcms).length);
      expect(new Set(cards.map(({ paths }) => cardOf(paths[0]))).size).toBe(pairs.size);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 60 });
});
