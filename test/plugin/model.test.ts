import { existsSync, mkdtempSync, readFileSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { scratchDir } from "../support/scratch.ts";
import { CONTROLLERS, ftdi, type Stick } from "./machine.ts";
import { createStepped, failing, missing } from "./stepped.ts";

/** Nothing but its port tells a stick with a `home` from its like, so it is only ever plugged there. */
const STICKS: (Stick & { home?: string })[] = [
  ftdi("A"),
  ftdi("B"),
  { ...ftdi(), home: "0/1" },
  { ...ftdi(), home: "1/1" },
  { ...ftdi("TWIN"), home: "0/2" },
  { ...ftdi("TWIN"), home: "1/2" },
];
const TWINS = STICKS.slice(4);
const PLACES = ["0/1", "1/1", "0/2", "1/2", "0/3", "1/3"];
const NAMES = ["meter", "gauge"];
const config = (name: string) => ({
  catalog: false,
  rules: NAMES.map((each) => ({ name: each, match: { usb: "0403:6001" } })),
  offer: [{ name, files: ["serial", "usb"] }],
});

const WEIGHTS = {
  replug: 20,
  scan: 6,
  allocate: 12,
  start: 10,
  end: 2,
  stop: 2,
  rename: 2,
  rebind: 2,
  reboot: 2,
  fillDisk: 2,
  damage: 1,
  killWhileSaving: 1,
};
const step = fc.record({
  action: fc.oneof(...Object.entries(WEIGHTS).map(([name, weight]) => ({ weight, arbitrary: fc.constant(name) }))),
  pick: fc.noBias(fc.nat(59)),
  other: fc.noBias(fc.nat(59)),
});

async function createWorld(dir: string, tally: Record<string, number>) {
  const node = await createStepped(dir, config(NAMES[0]));
  const { machine } = node;
  type Container = ReturnType<typeof node.allocate> & { own?: object; outlivedLoss?: boolean };
  let containers: Container[] = [];
  let [name] = NAMES;
  let running = true;
  /** A controller that is bound again gives out its addresses again, which only a scan can notice. */
  let rebound = false;
  let twinsMet = false;
  let diskFull = false;
  /** The disk has been full since the last good save. */
  let unsaved = false;
  const plugged = () => STICKS.filter((stick) => machine.whereIs(stick));
  const choose = <Item>(items: Item[], pick: number) => items[pick % items.length];

  async function look(other = 1) {
    if (!running) node.restart();
    running = true;
    const unread = other % 4 === 0 ? choose(plugged(), other / 4) : undefined;
    const port = unread && machine.whereIs(unread).port;
    const ofStick = [missing(port), failing("device", port), failing("strings", port)];
    // A fault that no stick depends on must change nothing, so the model takes such a scan for a complete one.
    const elsewhere = [undefined, failing("pci"), failing("subsystem")];
    const waitMs = other % 3 === 0 ? 0 : 6000;
    await node.settle(waitMs, choose(unread ? ofStick : elsewhere, Math.floor(other / 7)));
    if (!unread && waitMs > 0) expectTrueOffers();
    unsaved = diskFull;
    if (unread) return;
    rebound = false;
    twinsMet ||= TWINS.every((twin) => machine.whereIs(twin));
  }

  /** Exactly the sticks that are plugged in are usable, or kept back for a reason that is not the scan. */
  function expectTrueOffers() {
    const causes = node.controller.plan.devices.map(({ problem, unread }) => (unread ? "unreadable" : problem?.cause));
    expect(causes).not.toContain("unreadable");
    expect(causes.filter((cause) => cause !== "absent")).toHaveLength(plugged().length);
  }

  /** What the plugin knew is gone. Its holders may have to be deleted, but must still get no other device. */
  function noteLoss() {
    twinsMet = false;
    for (const container of containers) container.outlivedLoss = true;
  }

  function checkPaths(container: Container) {
    for (const owner of container.owners()) {
      container.own ??= owner;
      expect(owner, "a path leads to another device").toBe(container.own);
    }
  }

  function expectStarts(container: Container) {
    checkPaths(container);
    for (const number of Object.values(container.numbers()))
      expect(machine.ownerOf(number)).toBe(container.own ?? "one");
  }

  const actions = {
    async replug(pick: number, other: number) {
      const stick = choose(STICKS, pick);
      // Until it has seen both at once, nothing can tell the second twin from the first one in another port.
      if (TWINS.includes(stick) && !twinsMet) {
        const other = TWINS.find((twin) => twin !== stick);
        const couldMislead = containers.some(({ own, outlivedLoss }) => !outlivedLoss && (own ?? other) === other);
        if (!machine.whereIs(stick) && !machine.whereIs(other) && couldMislead) return;
        if (machine.whereIs(stick) && machine.whereIs(other)) await look();
      }
      if (machine.whereIs(stick)) return machine.unplug(stick);
      const free = PLACES.filter((place) => plugged().every((each) => machine.whereIs(each).place !== place));
      const place = stick.home ?? choose(free, other);
      if (free.includes(place)) machine.plug(stick, place);
    },
    scan: (_pick: number, other: number) => look(other),
    async allocate(pick: number, other: number) {
      // The kubelet chooses from the last list that it heard, and knows only of holders under this name.
      const held = containers.filter(({ resource }) => resource === `hwlabel/${name}`).flatMap(({ ids }) => ids);
      const id = choose(
        node.available().filter((each) => !held.includes(each)),
        pick,
      );
      await look(other);
      if (!id) return;
      let container: Container;
      try {
        container = node.allocate(id);
        await container.saved;
      } catch (error) {
        container?.end();
        expect(error.message).toMatch(/still held|not plugged in|cannot be read|not offered|kept back|cannot save/);
        tally.unsaved += Number(/save/.test(error.message));
        return;
      }
      containers.push(container);
      expect(readFileSync(node.files.record, "utf8"), "an answer was not saved").toContain(`"id":"${id}"`);
    },
    async start(pick: number, other: number) {
      const container = choose(containers, pick);
      await look(other);
      if (!container) return;
      try {
        node.allocator.check(container.ids);
      } catch (error) {
        tally.refused++;
        tally.unconfirmed += Number(error.message.includes("checkpoint was lost"));
        return;
      }
      tally.started++;
      expectStarts(container);
    },
    end(pick: number) {
      const container = choose(containers, pick);
      container?.end();
      containers = containers.filter((each) => each !== container);
    },
    stop() {
      running = false;
    },
    rename() {
      name = NAMES.find((each) => each !== name);
      return node.configure(config(name));
    },
    rebind(pick: number) {
      machine.boot(pick % 2 ? CONTROLLERS : CONTROLLERS.toReversed());
      rebound = true;
    },
    reboot(pick: number) {
      actions.rebind(pick);
      node.clearRun();
      [running, rebound] = [false, false];
      if (unsaved) noteLoss();
    },
    fillDisk(pick: number) {
      diskFull = !diskFull && pick % 2 === 0;
      node.setDiskFull(diskFull);
    },
    damage(pick: number, other: number) {
      if (!existsSync(node.files.record)) return;
      const text = readFileSync(node.files.record, "utf8");
      rmSync(node.files.record);
      if (pick % 4 > 0) writeFileSync(node.files.record, choose(["", text.slice(0, -9), '{"version":0}'], pick));
      running = false;
      // A reboot, now or before the next start, takes the copy too.
      if (other % 2) rmSync(node.files.copy, { force: true });
      if (other % 2) noteLoss();
      else unsaved = true;
    },
    async killWhileSaving(pick: number) {
      await look();
      const id = node.shares().filter((share) => share.available && !share.allocation)[pick % 2]?.id;
      if (!id || diskFull) return;
      const before = readFileSync(node.files.record, "utf8");
      const unanswered = node.allocate(id);
      unanswered.end();
      await unanswered.saved;
      writeFileSync(`${node.files.record}.new`, before.slice(0, pick));
      writeFileSync(node.files.record, before);
      utimesSync(node.files.record, 1, 1);
      running = false;
    },
  };

  return {
    actions,
    checkSafety() {
      if (!rebound) containers.forEach(checkPaths);
      const owned = containers.flatMap(({ own }) => own ?? []);
      expect(new Set(owned).size, "a device has two holders").toBe(owned.length);
    },
    async checkRecovery() {
      actions.fillDisk(1);
      await look();
      containers.forEach(checkPaths);
      const confirmable = containers.filter(({ outlivedLoss }) => !outlivedLoss);
      for (const container of confirmable.filter(({ own }) => plugged().includes(own as Stick))) {
        node.allocator.check(container.ids);
        expectStarts(container);
      }
      for (const container of containers) container.end();
      expect(await node.settle()).toHaveLength(plugged().length);
    },
  };
}

test("whatever is plugged, allocated, renamed, damaged or restarted, no path leads to another device, and holders recover", async () => {
  const root = scratchDir();
  const tally = { started: 0, refused: 0, unsaved: 0, unconfirmed: 0 };
  const story = fc.asyncProperty(fc.array(step, { minLength: 40, maxLength: 60 }), async (steps) => {
    const dir = mkdtempSync(`${root}/`);
    const world = await createWorld(dir, tally);
    for (const { action, pick, other } of steps) {
      await world.actions[action](pick, other);
      world.checkSafety();
    }
    await world.checkRecovery();
    rmSync(dir, { recursive: true });
  });
  await fc.assert(story, { seed: 11, numRuns: Number(process.env.MODEL_RUNS ?? 40), endOnFailure: true });
  expect(Math.min(tally.started, tally.refused)).toBeGreaterThan(30);
  expect(Math.min(tally.unsaved, tally.unconfirmed)).toBeGreaterThan(0);
}, 600_000);
