import fc from "fast-check";
import { expect, test } from "vitest";
import type { Scan, UsbDevice } from "../../agent/core/devices/device.ts";
import { applyPatch } from "../../agent/labeler/own-node.ts";
import { configFrom, usb } from "../support/devices.ts";
import { Simulation } from "./simulation.ts";

const GRACE_MS = 15_000;
const BOOT_GRACE_MS = 120_000;
const IDS = ["aaaa:0001", "aaaa:0002", "bbbb:0001"];
const CONFIG = `rules:
- {name: fast, match: {usb: "aaaa:*", attributes: {speed: "480"}}}
- {name: absent, match: [{subsystem: odd}, {pci: "*"}]}`;
const keysOf = (name: string) => [`hwlabel/${name}`, `hwlabel/${name}.count`];
const KEYS = ["fast", ...IDS.map((id) => `usb.${id.replace(":", ".")}`)].flatMap(keysOf);
const FAULTS = ["everything", "usb", "pci", "subsystem", "strings", "attribute"] as const;
/** What scans cannot read. The last two kinds are of the device on one port. */
type Fault = { readonly of: (typeof FAULTS)[number] | "nothing"; readonly port: string };
const NO_FAULT: Fault = { of: "nothing", port: "" };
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
  kind("scans", 4, { of: fc.oneof(fc.constant(NO_FAULT.of), fc.constantFrom(...FAULTS)), port }),
  kind("api", 3, { state: mostly<Simulation["api"]>("up", "down", "losing-replies") }),
  kind("watch", 3, { lagging: mostly(false, true) }),
  kind("restart", 2, { reboot: mostly(false, true) }),
  kind("foreign", 2, { key: fc.constantFrom(...FOREIGN), value: fc.constantFrom("a", "b", null) }),
  kind("drift", 2, { key: fc.constantFrom(...KEYS), value: fc.constantFrom("junk", null) }),
  kind("annotation", 1, {
    key: fc.constantFrom("hwlabel/owned", "hwlabel/devices", "hwlabel/health"),
    value: fc.constantFrom("{", null),
  }),
  kind("node", 1, { exists: mostly(true, false) }),
  kind("settle", 2, { mendsScans: fc.boolean() }),
);
type Step = typeof STEP extends fc.Arbitrary<infer T> ? T : never;

/** Worked out here, apart from the agent's code. */
function labelsOf(devices: readonly UsbDevice[]) {
  const labels: Record<string, string> = {};
  for (const { vendorId, productId, attributes } of devices) {
    const names = [`usb.${vendorId}.${productId}`, ...(vendorId === "aaaa" && attributes?.size ? ["fast"] : [])];
    for (const [key, count] of names.map(keysOf))
      Object.assign(labels, { [key]: "true", [count]: String(Number(labels[count] ?? 0) + 1) });
  }
  return labels;
}

function scanOf(devices: UsbDevice[], { of, port }: Fault): Scan<UsbDevice> {
  const problems = ["unreadable"];
  if (of === "everything") return { devices: [...devices], problems };
  if (of === "usb") return { devices: [], problems, unread: [{ bus: of }] };
  if (of === "pci") return { devices: [...devices], problems, unread: [{ bus: of }] };
  if (of === "subsystem") return { devices: [...devices], problems, unread: [{ bus: of, subsystem: "odd" }] };
  if (of === "nothing" || !devices.some((device) => device.port === port))
    return { devices: [...devices], problems: [] };
  const lost = of === "strings" ? { partial: true, interfaceClasses: [] } : { unreadAttributes: ["speed"] };
  return {
    devices: devices.map((device) => (device.port === port ? { ...device, ...lost, attributes: new Map() } : device)),
    problems,
    unread: [{ bus: "usb", place: port }],
  };
}

/** The labels that depend on what cannot be read. */
function unknownKeys(devices: UsbDevice[], { of, port }: Fault) {
  if (of === "everything" || of === "usb") return KEYS;
  const device = devices.find((device) => device.port === port);
  if (!device || (of !== "strings" && of !== "attribute")) return [];
  return [
    ...(device.vendorId === "aaaa" ? keysOf("fast") : []),
    ...(of === "strings" ? keysOf(`usb.${device.vendorId}.${device.productId}`) : []),
  ];
}

const level = (value: string | null | undefined) => (value === "true" ? 1 : Number(value) || 0);

class Model {
  readonly seen = { removals: 0, removalsBesideFaults: 0, settles: 0 };
  #fault = NO_FAULT;
  #scans: { at: number; labels: Record<string, string>; unknown: string[] }[] = [];
  #starts: number[];
  #foreign: Record<string, string> = {};
  /** Keys that someone else's edit struck off the agent's list. */
  #disowned = new Set<string>();
  #checked = 0;
  #troubledAt = 0;

  constructor(readonly world: Simulation) {
    this.#starts = [world.now];
    world.scan = () => scanOf(world.devices, this.#fault);
    world.onScan = () =>
      this.#scans.push({
        at: world.now,
        labels: labelsOf(world.scan().devices),
        unknown: unknownKeys(world.devices, this.#fault),
      });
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
    for (const [key, value] of Object.entries(labelsOf(world.scan().devices))) {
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
    if (step.name === "plug")
      world.devices.push(usb(step.id, { port: step.port, attributes: new Map([["speed", "480"]]) }));
    if (step.name === "wait") await world.wait(step.ms);
    if (step.name === "scans") this.#fault = step;
    if (step.name === "api") world.api = step.state;
    if (step.name === "watch") world.frozen = step.lagging ? (world.frozen ?? { view: world.node }) : undefined;
    if (step.name === "restart") this.#restart(step.reboot);
    if (step.name === "drift" && step.key in world.labels) edit({ [step.key]: step.value });
    if (step.name === "settle") await this.#settle(step.mendsScans);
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
      if (this.world.scan().problems.length > 0) this.seen.removalsBesideFaults++;
      const window = this.#scans
        .slice(
          Math.max(
            0,
            this.#scans.findLastIndex((scan) => scan.at <= at - GRACE_MS),
          ),
        )
        .filter((scan) => scan.at < at);
      for (const scan of window) {
        expect(scan.unknown, `${key} goes only while it is known`).not.toContain(key);
        expect(level(scan.labels[key]), `${key} was missed for the whole grace`).toBeLessThanOrEqual(level(value));
      }
      expect(
        at - (this.#starts.findLast((start) => start <= at) ?? 0),
        "a restart begins the grace anew",
      ).toBeGreaterThanOrEqual(GRACE_MS);
      expect(at - bootedAt, "nothing goes during the boot grace").toBeGreaterThanOrEqual(BOOT_GRACE_MS);
    }
  }

  /** With the API server back, each label that is known comes right, and then neither time nor a restart causes a write. */
  async #settle(mendsScans: boolean) {
    const { world } = this;
    if (mendsScans) this.#fault = NO_FAULT;
    Object.assign(world, { api: "up", frozen: undefined, node: world.node ?? { uid: `${world.now}` } });
    await world.wake();
    await world.wait(200_000);
    const unknown = unknownKeys(world.devices, this.#fault);
    const known = (labels: object) => Object.entries(labels).filter(([key]) => !unknown.includes(key));
    const wanted = Object.fromEntries(known(labelsOf(world.devices)));
    const kept = known(world.labels).filter(
      ([key]) => key in wanted || !this.#disowned.has(key) || FOREIGN.includes(key),
    );
    expect(Object.fromEntries(kept)).toEqual({ ...this.#foreign, ...wanted });
    const causes = world.health.problems.map(({ cause }) => cause);
    expect(causes, "the Node says whether all is well").toEqual(world.scan().problems.map(() => "scan"));
    if (unknown.length === 0 || this.#fault.of === "attribute")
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
  const config = await configFrom(CONFIG);
  const seen = { removals: 0, removalsBesideFaults: 0, settles: 0 };
  await fc.assert(
    fc.asyncProperty(fc.array(STEP, { minLength: 200, maxLength: 200 }), async (steps) => {
      const model = new Model(new Simulation(config));
      await model.world.wake();
      for (const step of steps) await model.run(step);
      seen.removals += model.seen.removals;
      seen.removalsBesideFaults += model.seen.removalsBesideFaults;
      seen.settles += model.seen.settles;
    }),
    { seed: 5, numRuns: 100, endOnFailure: true },
  );
  expect(Math.min(seen.removals, seen.settles)).toBeGreaterThan(500);
  expect(seen.removalsBesideFaults).toBeGreaterThan(100);
}, 240_000);
