import { mkdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { sharesNamed } from "../../../agent/plugin/plan.ts";
import { useControlPlane } from "../../support/agent.ts";
import { CLAIMS } from "../../support/claims.ts";
import { CONTROLLERS, ftdi } from "../machine.ts";
import { METER } from "../rig.ts";
import { createDraRig } from "./rig.ts";

const cluster = useControlPlane();
const POLL = { timeout: 60_000 };
const [PATH, SECOND] = ["/dev/hwlabel/meter", "/dev/hwlabel/meter-1"];

/** Two sticks that the running plugin has published, and the name of each one's first share. */
async function twoSticks(offer: object = { name: "meter" }) {
  const rig = await createDraRig(cluster, { rules: [METER], offer: [offer] });
  const [a, b] = [ftdi("A"), ftdi("B")];
  rig.machine.plug(a, "0/1");
  rig.machine.plug(b, "1/1");
  const plugin = await rig.start();
  const devices = await rig.until(2 * (offer.shares ?? 1));
  const [idA, idB] = ["A", "B"].map((wanted) => devices.find(({ serial }) => serial === wanted).id);
  return { rig, plugin, a, b, idA, idB };
}

test("Prepare and Unprepare can be repeated, and leave nothing behind but other drivers' specs", async () => {
  const { rig, plugin, b, idB } = await twoSticks();
  const claim = await rig.allocate([idB]);

  const [outcome] = await rig.prepare(claim);
  const { ino } = statSync(`${rig.cdiDir}/${rig.specFiles()[0]}`);

  expect(outcome).toMatchObject({ error: "", devices: [{ requests: ["r0"], pool: rig.node, name: idB }] });
  expect(rig.startContainer(outcome)).toEqual({ [PATH]: b });
  expect(await rig.prepare(claim)).toEqual([outcome]);
  expect(statSync(`${rig.cdiDir}/${rig.specFiles()[0]}`).ino).toBe(ino);

  writeFileSync(`${rig.cdiDir}/nvidia.json`, "{}");
  await cluster.request("DELETE", `${CLAIMS}/${claim.name}`);
  for (let times = 0; times < 2; times++) expect(await rig.unprepare(claim)).toMatchObject([{ error: "" }]);
  expect(rig.specFiles()).toEqual(["nvidia.json"]);
  expect(plugin.controller.allocations.all).toEqual([]);
});

test("a container cannot start while its stick is away, and has it again when the tty numbers have swapped", async () => {
  const { rig, a, b, idA } = await twoSticks();
  const [outcome] = await rig.prepare(await rig.allocate([idA]));

  for (const stick of [a, b]) rig.machine.unplug(stick);
  await rig.until(0);
  rig.machine.plug(b, "0/1");
  await rig.until(1);
  expect(() => rig.startContainer(outcome)).toThrow("hwlabel/meter: the device 0403:6001 at 1-1 is not plugged in");

  rig.machine.plug(a, "1/1");
  await rig.until(2);
  expect(rig.startContainer(outcome)).toEqual({ [PATH]: a });
});

test("while the plugin is down, a stick that has taken the port and the number is not reached", async () => {
  const { rig, plugin, a, idA } = await twoSticks();
  const [outcome] = await rig.prepare(await rig.allocate([idA]));
  await plugin.stop();
  expect(rig.startContainer(outcome)).toEqual({ [PATH]: a });

  rig.machine.unplug(a);
  rig.machine.plug(ftdi("C"), "0/1");
  rig.machine.plug(a, "0/2");

  expect(() => rig.startContainer(outcome)).toThrow(/^no .*dev\/char/);
  await rig.start();
  await expect.poll(() => rig.startContainer(outcome), POLL).toEqual({ [PATH]: a });
});

test("after a reboot the specs are made again, with the same paths, and the claim still holds its devices", async () => {
  const { rig, plugin, a, b, idA, idB } = await twoSticks();
  const claim = await rig.allocate([idB, idA]);
  const [outcome] = await rig.prepare(claim);
  await plugin.stop();
  for (const folder of [rig.runDir, rig.cdiDir]) rmSync(folder, { recursive: true });
  rig.machine.boot(CONTROLLERS.toReversed());

  await rig.start();

  expect(await rig.prepare(await rig.allocate([idA]))).toMatchObject([
    { error: expect.stringContaining("another claim") },
  ]);
  expect(await rig.prepare(claim)).toEqual([outcome]);
  expect(rig.startContainer(outcome)).toEqual({ [PATH]: b, [SECOND]: a });
});

test("a claim that is refused one device holds none, spoils no other claim, and is served once that is free", async () => {
  const { rig, a, b, idA, idB } = await twoSticks();
  const [holder, greedy] = [await rig.allocate([idA]), await rig.allocate([idB, idA])];

  const [held, refused] = await rig.prepare(holder, greedy);

  expect(refused).toMatchObject({ error: expect.stringMatching(/at 1-1 is held by another claim$/), devices: [] });
  expect(rig.specFiles()).toHaveLength(1);
  await rig.unprepare(greedy);
  expect(rig.startContainer(held)).toEqual({ [PATH]: a });
  await rig.unprepare(holder);
  expect(rig.startContainer(...(await rig.prepare(greedy)))).toEqual({ [PATH]: b, [SECOND]: a });
});

test("each share of a device serves a claim, and two shares in one claim are one device", async () => {
  const { rig, a, idA } = await twoSticks({ name: "meter", shares: 3 });
  const share = (number: number) => idA.replace(/0$/, number);

  const [one] = await rig.prepare(await rig.allocate([share(0)]));
  const [two] = await rig.prepare(await rig.allocate([share(1), share(2)]));

  for (const outcome of [one, two]) expect(rig.startContainer(outcome)).toEqual({ [PATH]: a });
});

test("two claims of one name are numbered apart in one container, and not in two", async () => {
  const { rig, a, b, idA, idB } = await twoSticks();
  const claims = [await rig.allocate([idB]), await rig.allocate([idA])];

  for (const claim of claims) rig.kubelet.containers.add({ claims: [claim] });
  const apart = await rig.prepare(...claims);
  expect(apart.map((outcome) => rig.startContainer(outcome))).toEqual([{ [PATH]: b }, { [PATH]: a }]);

  await rig.unprepare(...claims);
  rig.kubelet.containers.add({ claims });
  expect(rig.startContainer(...(await rig.prepare(...claims)))).toEqual({ [PATH]: b, [SECOND]: a });
});

test("a container with two named claims that other pods have prepared at one path does not start", async () => {
  const { rig, a, b, idA, idB } = await twoSticks({ name: "meter", shares: 2 });
  const prepareAlone = async (id: string) => (await rig.prepare(await rig.allocate([id])))[0];
  const [withA, withB] = [await prepareAlone(idA), await prepareAlone(idB)];
  const alsoWithA = await prepareAlone(idA.replace(/0$/, "1"));

  expect([withA, withB].map((outcome) => rig.startContainer(outcome))).toEqual([{ [PATH]: a }, { [PATH]: b }]);
  expect(rig.startContainer(withA, alsoWithA)).toEqual({ [PATH]: a });
  expect(() => rig.startContainer(withA, withB)).toThrow(`${PATH}/only-one-claim-of-a-container-may-have-this-path`);
});

test("a new claim takes the free path beside a named claim that an earlier pod has prepared", async () => {
  const { rig, a, b, idA, idB } = await twoSticks();
  const [old, named, renewed] = [await rig.allocate([idA]), await rig.allocate([idB]), await rig.allocate([idA])];
  const [, shared] = await rig.prepare(old, named);
  await rig.unprepare(old);
  rig.kubelet.containers.add({ claims: [renewed, { ...named, devices: [{ name: idB }] }] });

  const [own] = await rig.prepare(renewed);

  expect(rig.startContainer(own, shared)).toEqual({ [PATH]: a, [SECOND]: b });
});

test("a claim that was replaced, or whose device is unknown, absent or elsewhere, is refused with the reason", async () => {
  const { rig, plugin, b, idA, idB } = await twoSticks();
  rig.machine.unplug(b);

  const outcomes = await rig.prepare(
    { ...(await rig.allocate([idA])), uid: "0000" },
    await rig.allocate(["usb-0403-6001-000000000000-0"]),
    await rig.allocate([idB]),
    await rig.allocate([idA], { pool: "attic" }),
    await rig.allocate([idA], { driver: "gpu.example.com" }),
  );

  expect(outcomes.map(({ error }) => error)).toEqual([
    "it has been deleted, and another claim has its name",
    "the device usb-0403-6001-000000000000 is not offered on this node",
    "hwlabel/meter: the device 0403:6001 at 2-1 is not plugged in",
    `its device ${idA} is on attic, and this is ${rig.node}`,
    "it has been allocated no device of hwlabel",
  ]);
  expect([plugin.controller.allocations.all, rig.specFiles()]).toEqual([[], []]);
});

test("a spec that cannot be written fails the claim, which then recovers", async () => {
  const { rig, a, idA } = await twoSticks();
  const claim = await rig.allocate([idA]);
  rmSync(rig.cdiDir, { recursive: true });
  writeFileSync(rig.cdiDir, "");

  expect((await rig.prepare(claim))[0].error).toMatch(/cannot keep CDI specs: .*--cdi-dir/);

  rmSync(rig.cdiDir);
  expect(rig.startContainer(...(await rig.prepare(claim)))).toEqual({ [PATH]: a });
});

test("after a change of the prefix, a held stick is kept back, and the old driver stays until its claim ends", async () => {
  const { rig, idA } = await twoSticks();
  const claim = await rig.allocate([idA]);
  await rig.prepare(claim);
  const drivers = async () => (await rig.kubelet.plugins()).map(({ name }) => name).sort();
  const offered = async () => (await rig.slices()).find(({ spec }) => spec.driver === "example.com")?.spec.devices;

  rig.configure({ prefix: "example.com", rules: [METER], offer: ["meter"] });

  await expect.poll(offered, POLL).toHaveLength(1);
  expect(await drivers()).toEqual(["example.com", "hwlabel"]);
  expect(await rig.unprepare(claim)).toMatchObject([{ error: "" }]);
  await expect.poll(offered, POLL).toHaveLength(2);
  await expect.poll(drivers, POLL).toEqual(["example.com"]);
});

test.each(["v1", "v1alpha1"])(
  "the kubelet is told through %s whether each prepared share is healthy, and why not",
  async (version) => {
    const { rig, a, idA } = await twoSticks();
    const lists = await rig.watchHealth(`${version}.DRAResourceHealth`);
    const health = (state: number, message: string) => [
      { device: { pool: rig.node, name: idA }, health: state, message },
    ];

    await rig.prepare(await rig.allocate([idA]));
    await expect.poll(() => lists.at(-1), POLL).toMatchObject(health(1, ""));
    rig.machine.unplug(a);

    await expect
      .poll(() => lists.at(-1), POLL)
      .toMatchObject(health(2, "hwlabel/meter: the device 0403:6001 at 1-1 is not plugged in"));
    expect((await rig.kubelet.plugins())[0].supportedVersions).toContain(`${version}.DRAResourceHealth`);
  },
);

test("a prepared claim's paths keep their devices when a reload gives both sticks one name", async () => {
  const rule = (name: string, serial: string) => ({ name, match: { usb: "0403:6001", serial } });
  const rig = await createDraRig(cluster, {
    rules: [rule("gauge", "A"), rule("meter", "B")],
    offer: ["gauge", "meter"],
  });
  const [a, b] = [ftdi("A"), ftdi("B")];
  rig.machine.plug(a, "0/1");
  rig.machine.plug(b, "0/2");
  const plugin = await rig.start();
  const devices = (await rig.until(2)).sort((one, other) => one.name.localeCompare(other.name));
  const claim = await rig.allocate(devices.map(({ id }) => id));
  const [outcome] = await rig.prepare(claim);
  const paths = { "/dev/hwlabel/gauge": a, [PATH]: b };

  rig.configure({ rules: [METER], offer: ["meter"] });

  await expect.poll(() => sharesNamed(plugin.controller.plan, "meter"), POLL).toHaveLength(2);
  expect(rig.startContainer(outcome)).toEqual(paths);
  await plugin.stop();
  for (const folder of [rig.runDir, rig.cdiDir]) rmSync(folder, { recursive: true });
  await rig.start();
  expect(rig.startContainer(...(await rig.prepare(claim)))).toEqual(paths);
});

test("in a claim that the scheduler made from limits, each container's first device has the plain name", async () => {
  const { rig, a, b, idA, idB } = await twoSticks();
  const annotations = { "resource.kubernetes.io/extended-resource-claim": "true" };
  const names = ["container-0-request-0", "container-1-request-0"];

  const [{ devices }] = await rig.prepare(await rig.allocate([idA, idB], {}, { names, annotations }));

  expect(devices.map((device) => rig.startContainer({ devices: [device] }))).toEqual([{ [PATH]: a }, { [PATH]: b }]);
});

test("on a full disk Prepare and Unprepare fail, and when they are repeated no device is lost", async () => {
  const { rig, plugin, b, idA, idB } = await twoSticks();
  const [ending, beginning] = [await rig.allocate([idA]), await rig.allocate([idB])];
  await rig.prepare(ending);
  await plugin.controller.flush();
  mkdirSync(`${rig.record}.new`);

  const failed = [{ error: expect.stringMatching(/cannot (save|be saved)/) }];
  expect(await rig.unprepare(ending)).toMatchObject(failed);
  expect(await rig.prepare(beginning)).toMatchObject(failed);

  await plugin.stop();
  for (const folder of [rig.runDir, rig.cdiDir, `${rig.record}.new`]) rmSync(folder, { recursive: true });
  await rig.start();
  expect(await rig.unprepare(ending)).toMatchObject([{ error: "" }]);
  expect(rig.startContainer(...(await rig.prepare(beginning)))).toEqual({ [PATH]: b });
  expect(await rig.prepare(await rig.allocate([idA]))).toMatchObject([{ error: "" }]);
});

test("a running claim's spec outlives the loss of the checkpoint, and its stick is kept back until it ends", async () => {
  const { rig, plugin, a, idA } = await twoSticks();
  const claim = await rig.allocate([idA]);
  const [outcome] = await rig.prepare(claim);
  const container = { claims: [{ ...claim, devices: [{ name: idA }] }] };
  rig.kubelet.containers.add(container);
  await plugin.stop();
  for (const path of [rig.record, `${rig.runDir}/record.json`]) writeFileSync(path, "{");

  await rig.start();

  await rig.until(0);
  expect(rig.startContainer(outcome)).toEqual({ [PATH]: a });
  expect(await rig.unprepare(claim)).toMatchObject([{ error: "" }]);
  expect(rig.specFiles()).toEqual([]);
  rig.kubelet.containers.delete(container);
  await rig.until(2);
});
