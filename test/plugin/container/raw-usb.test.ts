import { lstatSync, readdirSync, readlinkSync, rmSync, statSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { scratchDir } from "../../support/scratch.ts";
import { CONTROLLERS, ftdi } from "../machine.ts";
import { createStepped } from "../stepped.ts";

const CONFIG = {
  rules: [
    { name: "probe", match: { usb: "0403:6001", serial: "P*" } },
    { name: "gauge", match: { usb: "0403:6001", serial: "G*" } },
  ],
  offer: ["probe", "gauge"].map((name) => ({ name, files: ["usb"] })),
};

/** Bus 1 has a probe at address 2, a gauge at 3, and at 4 a stick that is not offered. Each offered one is held. */
async function create() {
  const dir = scratchDir();
  const node = await createStepped(dir, CONFIG);
  const [probe, gauge] = [ftdi("P1"), ftdi("G1")];
  node.machine.plug(probe, "0/1");
  node.machine.plug(gauge, "0/2");
  node.machine.plug(ftdi("other"), "0/3");
  await node.settle();
  const hold = (name: string) => node.allocate(node.shares().find((share) => share.name === name).id);
  return { node, run: `${dir}/run`, probe, gauge, withProbe: hold("probe"), withGauge: hold("gauge") };
}

/** What a container that starts now with these allocations finds at `path`: a device's number, or why not. */
function lookUp(path: string, ...allocations) {
  const number = allocations.map(({ numbers }) => numbers()[path]).find(Boolean);
  if (number) return number;
  const [mount] = allocations
    .flatMap(({ mounts }) => mounts)
    .filter(({ containerPath }) => path.startsWith(`${containerPath}/`))
    .sort((a, b) => b.containerPath.length - a.containerPath.length);
  const onHost = mount && path.replace(mount.containerPath, mount.hostPath);
  const stats = onHost && lstatSync(onHost, { throwIfNoEntry: false });
  if (!stats) return "missing";
  if (stats.isSymbolicLink()) return lookUp(readlinkSync(onHost), ...allocations);
  return stats.isFile() && (stats.mode & 0o777) === 0 ? "refused" : "something else";
}

/** Every address of both buses that does not refuse the container. */
function notRefused(...allocations) {
  const addresses = ["001", "002"].flatMap((bus) =>
    Array.from({ length: 127 }, (_, index) => `${bus}/${String(index + 1).padStart(3, "0")}`),
  );
  const found = addresses.map((address) => [address, lookUp(`/dev/bus/usb/${address}`, ...allocations)]);
  return Object.fromEntries(found.filter(([, outcome]) => outcome !== "refused"));
}

test("a container opens its own device, and every other address exists and refuses it", async () => {
  const { withProbe, withGauge } = await create();
  expect(notRefused(withProbe)).toEqual({ "001/002": "c189:1" });
  expect(notRefused(withGauge)).toEqual({ "001/003": "c189:2" });
});

test("a container that holds devices of two names opens both", async () => {
  const { withProbe, withGauge } = await create();
  expect(notRefused(withProbe, withGauge)).toEqual({ "001/002": "c189:1", "001/003": "c189:2" });
});

test("after a replug the new address leads to the device, through the very folders that were mounted", async () => {
  const { node, probe, withProbe } = await create();
  // A folder that is removed and made again could get the same inode number, but would not have this file.
  for (const { hostPath } of withProbe.mounts.slice(2)) writeFileSync(`${hostPath}/mounted`, "");
  node.machine.unplug(probe);
  await node.settle();
  node.restart();
  await node.settle();
  expect(notRefused(withProbe)).toEqual({});

  node.machine.plug(probe, "1/4");
  await node.settle();
  expect(notRefused(withProbe)).toEqual({ "002/002": "c189:129" });
  expect(readdirSync(withProbe.mounts[2].hostPath)).toEqual(["mounted", "node"]);
});

test("when the buses swap numbers, a holder's old address refuses it, though another device has that address", async () => {
  const { node, withProbe } = await create();
  node.machine.plug(ftdi("P2"), "1/1");
  node.machine.boot(CONTROLLERS.toReversed());
  await node.settle();
  expect(node.machine.ownerOf("c189:1")).toMatchObject({ serial: "P2" });
  expect(notRefused(withProbe)).toEqual({ "002/004": "c189:131" });
});

test("any uid can follow the links under a strict umask, and only root can reach the host's nodes", async () => {
  const umask = process.umask(0o077);
  onTestFinished(() => void process.umask(umask));
  const { run, withProbe } = await create();
  const [buses, refused, allowed] = withProbe.mounts.map(({ hostPath }) => hostPath);
  const inside = [buses, refused].flatMap((folder) => readdirSync(folder).map((name) => `${folder}/${name}`));
  const modeOf = (path: string) => statSync(path).mode & 0o777;
  expect(new Set([buses, refused, allowed, ...inside].map(modeOf))).toEqual(new Set([0o755]));
  expect([withProbe.devices[0].hostPath, `${run}/nodes`].map(modeOf)).toEqual([0o666, 0o700]);
});

test("a device that has left and is no longer held leaves no folder behind", async () => {
  const { node, run, probe, gauge, withProbe, withGauge } = await create();
  for (const stick of [probe, gauge]) node.machine.unplug(stick);
  for (const container of [withProbe, withGauge]) container.end();
  await node.settle();
  expect(["refused", "allowed"].flatMap((folder) => readdirSync(`${run}/raw-usb/${folder}`))).toEqual([]);
});

test("a node that offers no raw USB gets none of these folders", async () => {
  const dir = scratchDir();
  const node = await createStepped(dir, { ...CONFIG, offer: ["probe"] });
  node.machine.plug(ftdi("P1"), "0/1");
  const [id] = await node.settle();
  expect(node.allocate(id).mounts).toEqual([]);
  expect(readdirSync(`${dir}/run`).filter((name) => name.includes("usb"))).toEqual([]);
});

test("while the folders cannot be written, the device is unavailable and says why", async () => {
  const { node, run, withProbe } = await create();
  rmSync(`${run}/raw-usb`, { recursive: true });
  writeFileSync(`${run}/raw-usb`, "");
  await node.settle();
  expect(() => node.allocator.check(withProbe.ids)).toThrow(/has no device node: ENOTDIR.*raw-usb/);
  rmSync(`${run}/raw-usb`);
  await node.settle();
  expect(notRefused(withProbe)).toEqual({ "001/002": "c189:1" });
});
