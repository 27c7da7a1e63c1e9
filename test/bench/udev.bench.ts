/**
 * How soon a program has its device again after a plug: in a restricted pod, against the same program on the node, in
 * one QEMU guest that runs udevd. Each has a stick of its own, and they take turns. The times run from QEMU's plug, so
 * both include the kernel's enumeration, and the plugin and udevd are at work in both. The programs sleep until they
 * hear of the stick, since polling would take much of the emulated processor.
 */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { showProgress } from "../support/control-plane/cache.ts";
import { installProduct } from "../support/guest/agent.ts";
import type { Guest } from "../support/guest/guest.ts";
import { startNode, type TestNode } from "../support/guest/node.ts";
import { TIMEOUT_MS } from "../support/guest/pods.ts";
import { startUdevd } from "../support/guest/udevd.ts";
import { type Benchmark, median, ratioFigure } from "./figure.ts";
import { nextByte } from "./plugin-subject.ts";

const PLUGS = 20;
// The plugin scans once more 1.5 s after a kernel event. That would fall into the next turn.
const REST_MS = 1700;
const SIDES = ["pod", "node"] as const;
type Side = (typeof SIDES)[number];
const APPS = ["libusb", "serial"] as const;
const PORTS = { pod: "1", node: "2" };

const APP = "/usr/bin/await-stick.cjs";
const plug = (guest: Guest, side: Side) => guest.plug("usb-serial", side, { port: PORTS[side], serial: side });
const hear = (guest: Guest, line: string) => guest.stream.next(line, (heard) => heard === line, TIMEOUT_MS);
const hearBoth = (guest: Guest, side: Side, word: string) =>
  Promise.all(APPS.map((app) => hear(guest, `${app} ${side} ${word}`)));

async function startApps(node: TestNode) {
  const { guest, pods } = node;
  await installProduct(guest);
  const source = readFileSync(join(import.meta.dirname, "../support/guest/files/await-stick.cjs"), "utf8");
  await guest.exec(`cp ${await guest.writeFile("await-stick.cjs", source)} ${APP}`);
  await startUdevd(guest);
  await plug(guest, "pod");
  await node.install({
    rules: [{ name: "meter", match: { usb: "0403:6001", serial: "pod" } }],
    offer: [{ name: "meter", files: ["serial", "usb"] }],
    plugin: {},
  });
  await pods.create("app", { resources: { limits: { "hwlabel/meter": 1 } } });

  const command = (app: string, side: Side) =>
    `env NODE_PATH=/app/node_modules node ${APP} ${app} ${side} ${PORTS[side]}`;
  const runc = `runc --root /run/containerd/runc/k8s.io exec --detach ${await pods.running("app")}`;
  const waiting = Promise.all(SIDES.map((side) => hearBoth(guest, side, "waiting")));
  const starts = APPS.map((app) => `${runc} ${command(app, "pod")}; ${command(app, "node")} &`);
  // /dev/stream can be opened only once, so they all share it.
  await guest.exec(`exec >/dev/stream 2>&1; ${starts.join("\n")}`);
  await waiting;
}

async function timePlug(guest: Guest, side: Side) {
  const used = hearBoth(guest, side, "used");
  await plug(guest, side);
  const began = performance.now();
  const [[{ at: openedAt }], writtenAt] = await Promise.all([used, nextByte(guest, side)]);
  return { libusb: openedAt - began, serial: writtenAt - began };
}

async function unplug(guest: Guest, side: Side) {
  await Promise.all([hearBoth(guest, side, "lost"), guest.unplug(side)]);
  await sleep(REST_MS);
}

const measure: Benchmark = async () => {
  const node = await startNode({ programs: { debian: ["udev"] } });
  try {
    await startApps(node);
    await unplug(node.guest, "pod");
    const times = { pod: [], node: [] };
    for (let round = 0; round < PLUGS; round++) {
      for (const side of SIDES) {
        times[side].push(await timePlug(node.guest, side));
        await unplug(node.guest, side);
      }
    }
    const figure = (what: string, app: (typeof APPS)[number]) => {
      const [inPod, onNode] = SIDES.map((side) => times[side].map((time) => time[app]));
      showProgress(`${app}: ${inPod.map(Math.round)} ms in the pod, and ${onNode.map(Math.round)} ms on the node`);
      return ratioFigure(
        `plug to ${what} in a pod, median of ${PLUGS}; on the node`,
        "ms",
        median(inPod),
        median(onNode),
        1.5,
      );
    };
    return [
      figure("a kept libusb context's opening the device", "libusb"),
      figure("a serial app's next byte", "serial"),
    ];
  } finally {
    await node.stop();
  }
};

export default measure;
