import { setImmediate } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Holders } from "../../../agent/plugin/guard/holders.ts";

/** A node's sticks and containers. Each stick has one file, of the stick's own name. */
function createNode() {
  const ttys = new Map<string, string>();
  const containers = new Map();
  const calls: string[] = [];
  let plugs = 0;
  const plugOf = new Map<string, number>();
  let saved = "[]";
  const ownerOf = (number: string) => [...ttys].find(([, each]) => each === number)?.[0];

  const parts = {
    save: () => {
      saved = JSON.stringify(holders.all);
    },
    wake: () => {},
    containers: {
      identify: ({ cgroup }) => containers.get(cgroup).identity,
      isWrapped: (cgroup) => containers.get(cgroup).isWrapped,
      enforce(cgroup, { allow, refuse }) {
        calls.push(`filter ${cgroup}`);
        const container = containers.get(cgroup);
        if (container.cannot === "filter") throw new Error("bpf: EPERM");
        const wasOpen = !container.isWrapped;
        container.allowed = [...new Set([...allow, ...container.given.filter((number) => !refuse.includes(number))])];
        container.isWrapped = true;
        return wasOpen;
      },
      write({ cgroup }, entries) {
        calls.push(`files ${cgroup}`);
        if (containers.get(cgroup).cannot === "files") return { transient: [], problem: "a volume covers /dev/x" };
        containers.get(cgroup).nodes = entries.filter(({ role }) => role === "node").map(({ number }) => number);
        return { transient: [] };
      },
      hasOpen: async (cgroup, numbers) => !!containers.get(cgroup)?.open.some(({ number }) => numbers.includes(number)),
      end(cgroup) {
        if (containers.get(cgroup).cannot === "anything") throw new Error("pidfd_send_signal: EPERM");
        containers.get(cgroup).isEnded = true;
      },
      isInUse: (number) => !!ownerOf(number),
    },
  };
  let holders = new Holders(parts, []);

  return {
    ttys,
    containers,
    calls,
    ownerOf,
    holder: (cgroup: string) => holders.all.find((each) => each.cgroup === cgroup),
    isLive: ({ stick, plug }) => ttys.has(stick) && plugOf.get(stick) === plug,

    /** Unplugs the stick, or plugs it in at the lowest free number. */
    toggle(stick: string) {
      if (ttys.delete(stick)) return;
      ttys.set(
        stick,
        [0, 1, 2, 3].map((minor) => `c188:${minor}`).find((number) => !ownerOf(number)),
      );
      plugOf.set(stick, ++plugs);
    },

    start(cgroup: string, sticks: string[], { cannot = undefined, isPrivileged = false, problem = undefined } = {}) {
      const files = sticks.map((name) => ({ name, paths: [`/dev/${name}`], given: ttys.get(name) }));
      const given = files.map((file) => file.given);
      const identity = { name: "main", shares: sticks, files, dev: "0:63", isPrivileged, problem };
      const container = { identity, sticks, given, allowed: given, nodes: given, open: [], cannot, isEnded: false };
      containers.set(cgroup, container);
      return container;
    },

    /** The container opens all that its filter lets it, by nodes of its own. */
    openAll(cgroup: string) {
      const container = containers.get(cgroup);
      for (const number of container.allowed.filter(ownerOf))
        container.open.push({ number, stick: ownerOf(number), plug: plugOf.get(ownerOf(number)) });
    },

    restartPlugin(state = saved) {
      holders = new Holders(parts, JSON.parse(state));
    },

    /** The second pass acts on what the first one's search of open files has found. */
    async pass({ isSettling = false, permanence = "removable" } = {}) {
      for (let round = 0; round < 2; round++) {
        const linkOf = (name, number) => ({
          number,
          permanence,
          passage: `/${plugOf.get(name)}`,
          kernelPath: number,
        });
        const links = new Map([...ttys].map(([name, number]) => [name, linkOf(name, number)]));
        const cgroups = [...containers]
          .filter(([, { isEnded }]) => !isEnded)
          .map(([cgroup]) => ({ cgroup, podUid: "" }));
        holders.update({ cgroups, links, isSettling, now: 0 });
        parts.save();
        await setImmediate();
      }
    },
  };
}

test("every filter is narrowed before any files are touched, and a container with no device is left alone", async () => {
  const node = createNode();
  node.toggle("a");
  for (const [cgroup, sticks] of Object.entries({ one: ["a"], bystander: [], two: ["a"] })) node.start(cgroup, sticks);
  await node.pass();
  expect(node.calls.splice(0)).toEqual(["files one", "files two"]);
  node.toggle("a");
  await node.pass();
  expect(node.calls.slice(0, 4)).toEqual(["filter one", "filter two", "files one", "files two"]);
  expect(node.calls.join()).not.toContain("bystander");
});

test("a built-in device's holder is not touched until its number changes, nor is a privileged one's filter", async () => {
  const node = createNode();
  node.toggle("gpu");
  const container = node.start("one", ["gpu"], { isPrivileged: true });
  await node.pass({ permanence: "built-in" });
  expect(node.calls).toEqual([]);
  for (const stick of ["gpu", "other", "gpu"]) node.toggle(stick);
  await node.pass({ permanence: "built-in" });
  expect([node.calls, container.nodes]).toEqual([["files one"], ["c188:1"]]);
});

test.each([{ cannot: "filter" }, { cannot: "files" }, { problem: "a volume covers /dev" }])(
  "a holder with %o runs until the unplug, and then is ended",
  async (flaw) => {
    const node = createNode();
    node.toggle("a");
    const container = node.start("one", ["a"], flaw);
    await node.pass();
    expect(container.isEnded).toBe(false);
    node.toggle("a");
    await node.pass();
    expect(container.isEnded).toBe(true);
  },
);

test("a holder that cannot be ended says why, and is tried again", async () => {
  const node = createNode();
  node.toggle("a");
  const container = node.start("one", ["a"], { cannot: "anything", problem: "a volume covers /dev" });
  node.toggle("a");
  await node.pass();
  expect(node.holder("one")).toMatchObject({ ending: "a volume covers /dev", notEnded: "pidfd_send_signal: EPERM" });
  container.cannot = undefined;
  await node.pass();
  expect(container.isEnded).toBe(true);
});

test("a dead file does not end its holder, when another stick takes the number later or a new plugin starts", async () => {
  const node = createNode();
  node.toggle("a");
  const container = node.start("one", ["a"]);
  node.openAll("one");
  node.toggle("a");
  await node.pass();
  node.toggle("stranger");
  await node.pass();
  node.restartPlugin();
  await node.pass();
  expect(container.isEnded).toBe(false);
});

test("a plugin that has lost its state takes back a later number, though the stick is at its first one again", async () => {
  const node = createNode();
  node.toggle("a");
  const container = node.start("one", ["a"]);
  for (const stick of ["a", "stranger", "a"]) node.toggle(stick);
  await node.pass();
  expect(container.allowed).toEqual(["c188:1"]);
  for (const stick of ["a", "stranger", "a", "stranger"]) node.toggle(stick);
  node.restartPlugin("[]");
  await node.pass();
  expect(container.allowed).toEqual(["c188:0"]);
});

test("a holder is not ended for its own stick, which is back at its number but not yet recognised", async () => {
  const node = createNode();
  node.toggle("a");
  const container = node.start("one", ["a"]);
  node.openAll("one");
  for (const stick of ["a", "unrecognised"]) node.toggle(stick);
  await node.pass({ isSettling: true });
  for (const stick of ["unrecognised", "a"]) node.toggle(stick);
  await node.pass();
  expect(container.isEnded).toBe(false);
});

test("after any history and a pass, a running container reaches its own sticks and no other", async () => {
  const STICKS = ["a", "b", "c", "stranger"];
  const held = fc.subarray(STICKS.slice(0, 3));
  const step = fc.oneof(
    { weight: 5, arbitrary: fc.record({ toggle: fc.constantFrom(...STICKS) }) },
    {
      weight: 2,
      arbitrary: fc.record({ start: held, cannot: fc.constantFrom(undefined, undefined, "filter", "files") }),
    },
    { weight: 5, arbitrary: fc.constantFrom({ open: true }, { pass: true }, { pass: true, restart: true }) },
  );
  const tally = { followed: 0, endedForOpenFile: 0 };
  const story = fc.asyncProperty(fc.array(step, { minLength: 40, maxLength: 40 }), async (steps) => {
    const node = createNode();
    for (const [index, { toggle, start, cannot, open, pass, restart }] of steps.entries()) {
      const running = [...node.containers].filter(([, { isEnded }]) => !isEnded);
      if (toggle) node.toggle(toggle);
      if (start?.every((stick) => node.ttys.has(stick))) node.start(`c${index}`, start, { cannot });
      if (open) for (const [cgroup] of running) node.openAll(cgroup);
      if (restart) node.restartPlugin();
      if (!pass) continue;
      await node.pass();

      for (const [, container] of running) {
        const own = container.sticks.map((stick) => node.ttys.get(stick));
        const isForeign = (number) => node.ownerOf(number) && !own.includes(number);
        if (container.isEnded) {
          const hasMoved = container.given.join() !== own.join();
          const hasForeignOpen = container.open.some(({ number }) => isForeign(number));
          expect(container.cannot ? hasMoved : hasForeignOpen).toBe(true);
          if (!container.cannot) tally.endedForOpenFile++;
          continue;
        }
        expect(new Set(container.allowed)).toEqual(new Set(own.filter(Boolean)));
        expect(container.nodes).toEqual(own.filter(Boolean));
        expect(container.open.filter((file) => node.isLive(file) && !container.sticks.includes(file.stick))).toEqual(
          [],
        );
        if (container.isWrapped) tally.followed++;
      }
    }
  });
  await fc.assert(story, { seed: 27, numRuns: 150 });
  expect(Math.min(tally.followed, tally.endedForOpenFile)).toBeGreaterThan(5);
});
