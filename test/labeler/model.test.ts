import fc from "fast-check";
import { expect, test } from "vitest";
import type { Device } from "../../agent/core/devices/device.ts";
import { applyPatch } from "../../agent/labeler/dry-run-node.ts";
import { configFrom, usb } from "../support/devices.ts";
import { Simulation } from "./simulation.ts";

const GRACE_MS = 15_000;
const BOOT_GRACE_MS = 120_000;
const IDS = ["aaaa:0001", "aaaa:0002", "bbbb:0001"];
const KEYS = IDS.map((id) => `hwlabel/usb.${id.replace(":", ".")}`).flatMap((key) => [key, `${key}.count`]);
const FOREIGN = ["zone", "hwlabel/by-hand", "hwlabel/usb.cccc.0001"];

const kind = <Name extends string, Fields extends object>(
  name: Name,
  weight: number,
  fields: { [K in keyof Fields]: fc.Arbitrary<Fields[K]> },
) => ({
  weight,
  arbitrary: fc.record(fields).map((values) => ({ name, ...(values as Fields) })),
});
const port = fc.constantFrom("1-1", "1-2", "1-3", "1-4");
const mostly = <T>(usual: T, ...others: T[]) => fc.constantFrom(usual, usual, usual, usual, ...others);
const STEP = fc.oneof(
  kind("plug", 8, { port, id: fc.constantFrom(...IDS) }),
  kind("unplug", 8, { port }),
  kind("wait", 14, { ms: fc.constantFrom(100, 1000, 7000, 14_900, 16_000, 61_000) }),
  kind("scans", 3, { failing: mostly(false, true) }),
  kind("api", 3, { state: mostly<Simulation["api"]>("up", "down", "losing-replies") }),
  kind("watch", 3, { lagging: mostly(false, true) }),
  kind("restart", 2, { reboot: mostly(false, true) }),
  kind("foreign", 2, { key: fc.constantFrom(...FOREIGN), value: fc.constantFrom("a", "b", null) }),
  kind("drift", 2, { key: fc.constantFrom(...KEYS), value: fc.constantFrom("junk", null) }),
  kind("annotation", 1, {
    key: fc.constantFrom("hwlabel/owned", "hwlabel/devices"),
    value: fc.constantFrom("{", null),
  }),
  kind("node", 1, { exists: mostly(true, false) }),
  kind("settle", 2, {}),
);
type Step = typeof STEP extends fc.Arbitrary<infer T> ? T : never;

/** Worked out here, apart from the agent's code. */
function labelsOf(devices: Device[]) {
  const labels: Record<string, string> = {};
  for (const device of devices) {
    const key = device.bus === "usb" ? `hwlabel/usb.${device.vendorId}.${device.productId}` : "";
    Object.assign(labels, { [key]: "true", [`${key}.count`]: String(Number(labels[`${key}.count`] ?? 0) + 1) });
  }
  return labels;
}

const level = (value: string | null | undefined) => (value === "true" ? 1 : Number(value) || 0);

class Model {
  readonly seen = { removals: 0, settles: 0 };
  #scans: { at: number; labels: Record<string, string>; complete: boolean }[] = [];
  #starts: number[];
  #foreign: Record<string, string> = {};
  /** Keys that someone else's edit struck off the agent's list. */
  #disowned = new Set<string>();
  #checked = 0;
  #troubledAt = 0;

  constructor(readonly world: Simulation) {
    this.#starts = [world.now];
    world.onScan = () =>
      this.#scans.push({ at: world.now, labels: labelsOf(world.devices), complete: world.problems.length === 0 });
  }

  async run(step: Step) {
    const { world } = this;
    const wasCalm = this.#isCalm();
    await this.#apply(step);
    if (step.name !== "wait") await world.wake();
    if (world.api !== "up" || !world.node) this.#troubledAt = world.now;
    for (; this.#checked < world.writes.length; this.#checked++) this.#checkWrite(this.#checked);

    const foreign = Object.entries(world.labels).filter(([key]) => FOREIGN.includes(key));
    expect(Object.fromEntries(foreign), "only its own keys are touched").toEqual(this.#foreign);
    if (!wasCalm || !this.#isCalm()) return;
    for (const [key, value] of Object.entries(labelsOf(world.devices))) {
      expect(level(world.labels[key]), `${key} is added, or repaired, at once`).toBeGreaterThanOrEqual(level(value));
    }
  }

  /** No backoff, lag or rate limit gives the agent an excuse. */
  #isCalm() {
    const { now, writes, frozen } = this.world;
    return !frozen && now - this.#troubledAt > 31_000 && writes.filter(({ at }) => now - at < 30_000).length < 15;
  }

  async #apply(step: Step) {
    const { world } = this;
    const edit = (labels = {}, annotations = {}) => {
      world.node &&= applyPatch(world.node, { labels, annotations });
    };
    if (step.name === "plug" || step.name === "unplug")
      world.devices = world.devices.filter((device) => "port" in device && device.port !== step.port);
    if (step.name === "plug") world.devices.push(usb(step.id, { port: step.port }));
    if (step.name === "wait") await world.wait(step.ms);
    if (step.name === "scans") world.problems = step.failing ? ["unreadable"] : [];
    if (step.name === "api") world.api = step.state;
    if (step.name === "watch") world.frozen = step.lagging ? (world.frozen ?? { view: world.node }) : undefined;
    if (step.name === "restart") this.#restart(step.reboot);
    if (step.name === "drift" && step.key in world.labels) edit({ [step.key]: step.value });
    if (step.name === "settle") await this.#settle();
    if (step.name === "foreign" && world.node) {
      edit({ [step.key]: step.value });
      this.#foreign = {
        ...applyPatch({ labels: this.#foreign }, { labels: { [step.key]: step.value }, annotations: {} }).labels,
      };
    }
    if (step.name === "annotation") {
      edit({}, { [step.key]: step.value });
      if (step.key === "hwlabel/owned") this.#disowned = new Set([...this.#disowned, ...Object.keys(world.labels)]);
    }
    if (step.name === "node") {
      world.node = step.exists ? { uid: `${world.now}-${this.#scans.length}` } : undefined;
      this.#foreign = {};
    }
  }

  #restart(reboot: boolean) {
    if (reboot) this.world.bootedAt = this.world.now;
    this.world.frozen = undefined;
    this.world.restart();
    this.#starts.push(this.world.now);
  }

  #checkWrite(index: number) {
    const { writes, bootedAt } = this.world;
    const { at, patch, before } = writes[index];
    expect(
      writes.slice(0, index + 1).filter((write) => at - write.at <= 10_000).length,
      "writes are rate-limited",
    ).toBeLessThanOrEqual(30);
    if (!this.world.frozen) {
      const { labels = {}, annotations = {} } = before;
      expect(applyPatch(before, patch), "no change, no write").not.toEqual({ ...before, labels, annotations });
    }
    const lastScan = this.#scans.findLast((scan) => scan.at <= at);
    for (const [key, value] of Object.entries(patch.labels)) {
      expect(KEYS, "only its own keys are written").toContain(key);
      if (level(value) > level(before.labels?.[key]) && at === this.world.now && !this.world.frozen) {
        expect(level(value), `${key} rests on a scan`).toBeLessThanOrEqual(level(lastScan?.labels[key]));
      }
      if (level(value) >= level(before.labels?.[key])) continue;
      this.seen.removals++;
      const window = this.#scans
        .slice(
          Math.max(
            0,
            this.#scans.findLastIndex((scan) => scan.at <= at - GRACE_MS),
          ),
        )
        .filter((scan) => scan.at < at);
      for (const scan of window) {
        expect(scan.complete, `${key} goes only on complete scans`).toBe(true);
        expect(level(scan.labels[key]), `${key} was missed for the whole grace`).toBeLessThanOrEqual(level(value));
      }
      expect(
        at - (this.#starts.findLast((start) => start <= at) ?? 0),
        "a restart begins the grace anew",
      ).toBeGreaterThanOrEqual(GRACE_MS);
      expect(at - bootedAt, "nothing goes during the boot grace").toBeGreaterThanOrEqual(BOOT_GRACE_MS);
    }
  }

  /** With every fault lifted the labels come right, and then neither time nor a restart causes a write. */
  async #settle() {
    const { world } = this;
    Object.assign(world, { api: "up", problems: [], frozen: undefined, node: world.node ?? { uid: `${world.now}` } });
    await world.wake();
    await world.wait(200_000);
    const wanted = labelsOf(world.devices);
    const kept = Object.entries(world.labels).filter(
      ([key]) => key in wanted || !this.#disowned.has(key) || FOREIGN.includes(key),
    );
    expect(Object.fromEntries(kept)).toEqual({ ...this.#foreign, ...wanted });
    expect(JSON.parse(world.node?.annotations?.["hwlabel/devices"] ?? "").devices).toHaveLength(world.devices.length);
    const requests = world.requests.length;
    await world.wait(3_600_000);
    expect(world.requests.length, "an idle hour costs no request").toBe(requests);
    const writes = world.writes.length;
    world.devices.reverse();
    this.#restart(false);
    await world.wake();
    expect(world.writes.length, "a restart writes nothing").toBe(writes);
    this.seen.settles++;
  }
}

test("the rules of the loop hold after each of 20,000 steps of plugs, faults, restarts and other people's edits", async () => {
  const config = await configFrom();
  const seen = { removals: 0, settles: 0 };
  await fc.assert(
    fc.asyncProperty(fc.array(STEP, { minLength: 200, maxLength: 200 }), async (steps) => {
      const model = new Model(new Simulation(config));
      await model.world.wake();
      for (const step of steps) await model.run(step);
      seen.removals += model.seen.removals;
      seen.settles += model.seen.settles;
    }),
    { seed: 5, numRuns: 100, endOnFailure: true },
  );
  expect(Math.min(seen.removals, seen.settles)).toBeGreaterThan(500);
}, 240_000);
