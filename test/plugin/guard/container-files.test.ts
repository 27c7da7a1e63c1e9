import { mkdirSync, openSync, readdirSync, readFileSync, readlinkSync, symlinkSync, writeFileSync } from "node:fs";
import koffi from "koffi";
import { expect, test } from "vitest";
import { DevFolder, entriesFor } from "../../../agent/plugin/guard/container-files.ts";
import { Kernel, withDescriptor } from "../../../agent/plugin/guard/kernel.ts";
import { scratchDir } from "../../support/scratch.ts";
import { makeNode } from "../fake-kubelet.ts";

const realKernel = new Kernel(koffi);

const stick = (name: string, tty?: number, paths = [`/dev/hwlabel/${name}`]) => {
  const kernelPath = `/dev/ttyUSB${tty}`;
  const link = { number: `c188:${tty}`, passage: "/sys/plug", kernelPath };
  return { name, paths, link: tty === undefined ? undefined : link };
};

function createDev(kernel: Pick<Kernel, "openEntry"> = realKernel) {
  const dev = scratchDir();
  let transient: string[] = [];
  return {
    dev,
    write(files, isPrivileged = false) {
      const entries = entriesFor(files, new Set(files.flatMap(({ paths }) => paths)));
      const result = withDescriptor(openSync(dev, "r"), (fd) =>
        new DevFolder(fd, kernel, makeNode).write(entries, transient, isPrivileged),
      );
      transient = result.transient;
      return result.problem;
    },
    /** Each link's target, and each node's number. */
    contents: () =>
      Object.fromEntries(
        readdirSync(dev, { recursive: true, withFileTypes: true })
          .filter((entry) => !entry.isDirectory())
          .map((entry) => {
            const path = `${entry.parentPath}/${entry.name}`;
            return [
              path.slice(dev.length + 1),
              entry.isSymbolicLink() ? readlinkSync(path) : readFileSync(path, "utf8"),
            ];
          }),
      ),
  };
}

test("two sticks that swap numbers keep their paths, and swap the kernel's names", () => {
  const { write, contents } = createDev();
  write([stick("a", 0), stick("b", 1)]);
  write([stick("a", 1), stick("b", 0)]);
  expect(contents()).toEqual({
    "hwlabel/.nodes/a/ttyUSB1": "c188:1",
    "hwlabel/.nodes/b/ttyUSB0": "c188:0",
    "hwlabel/a": "/sys/plug/dev/hwlabel/.nodes/a/ttyUSB1",
    "hwlabel/b": "/sys/plug/dev/hwlabel/.nodes/b/ttyUSB0",
    ttyUSB1: "/sys/plug/dev/hwlabel/.nodes/a/ttyUSB1",
    ttyUSB0: "/sys/plug/dev/hwlabel/.nodes/b/ttyUSB0",
  });
});

test("a file is also at udev's links, but not at a sound card's number that another has, nor at a USB address", () => {
  const link = (kernelPath: string, udevLinks: string[]) => ({
    number: "c1:1",
    passage: "/sys",
    kernelPath,
    udevLinks,
  });
  const files = [
    { name: "camera", paths: ["/dev/video0"], link: link("/dev/video1", ["/dev/v4l/by-id/camera"]) },
    { name: "card", paths: ["/dev/snd/controlC0"], link: link("/dev/snd/controlC1", ["/dev/snd/by-id/card"]) },
    { name: "pcm", paths: ["/dev/snd/pcmC2D0p"], link: link("/dev/snd/pcmC0D0p", []) },
    { name: "raw", paths: ["/dev/hwlabel/.usb/raw"], link: link("/dev/bus/usb/001/002", []) },
  ];
  const names = entriesFor(files, new Set(files.flatMap(({ paths }) => paths))).filter(({ role }) => role === "name");
  expect(names.map(({ path }) => path)).toEqual([
    "/dev/video1",
    "/dev/v4l/by-id/camera",
    "/dev/snd/controlC1",
    "/dev/snd/by-id/card",
  ]);
});

test("while a device is away it has no node and no kernel's name, and its paths refuse", () => {
  const { write, contents } = createDev();
  const paths = ["/dev/hwlabel/a", "/dev/hwlabel/.usb/a"];
  write([stick("a", 0, paths)]);
  write([stick("a", undefined, paths)]);
  expect(contents()).toEqual({ "hwlabel/a": "/dev/hwlabel/.unplugged/node", "hwlabel/.usb/a": "c0:1" });
});

test("a kernel's name takes neither a fixed path nor another plugin's file, but does take a copy of the host's", () => {
  const { dev, write, contents } = createDev();
  writeFileSync(`${dev}/ttyUSB2`, "another plugin's");
  const files = [stick("a", 1, ["/dev/ttyUSB0"]), stick("b", 0), stick("c", 2)];
  write(files);
  expect(contents()).toMatchObject({ ttyUSB0: "/sys/plug/dev/hwlabel/.nodes/a/ttyUSB1", ttyUSB2: "another plugin's" });
  write(files, true);
  expect(contents().ttyUSB2).toBe("/sys/plug/dev/hwlabel/.nodes/c/ttyUSB2");
});

test("nothing is written through a link that the container has made, and the later paths still are", () => {
  const { dev, write } = createDev();
  const outside = scratchDir();
  symlinkSync(outside, `${dev}/serial`);
  symlinkSync(`${outside}/file`, `${dev}/.hwlabel-new`);
  mkdirSync(`${dev}/folder`);
  expect(write([stick("a", 0, ["/dev/serial/by-id/a", "/dev/folder", "/dev/last"])])).toBeUndefined();
  expect(readdirSync(outside)).toEqual([]);
  expect(readlinkSync(`${dev}/last`)).toBe("/sys/plug/dev/hwlabel/.nodes/a/ttyUSB0");
});

test("a volume over a fixed path is a problem that holds up no other path, and one over a kernel's name is none", () => {
  const { write, contents } = createDev({
    openEntry(folder, name, flags) {
      const isInDev = !readlinkSync(`/proc/self/fd/${folder}`).includes(".nodes");
      if (isInDev && ["serial", "ttyUSB0"].includes(name))
        throw Object.assign(new Error("openat2: EXDEV"), { code: "EXDEV" });
      return realKernel.openEntry(folder, name, flags);
    },
  });
  expect(write([stick("a", 0)])).toBeUndefined();
  expect(write([stick("a", 0, ["/dev/serial/by-id/a", "/dev/last"])])).toBe("a volume covers /dev/serial/by-id/a");
  expect(contents()).toHaveProperty("last");
});
