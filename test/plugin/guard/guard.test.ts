import { mkdirSync, readdirSync, renameSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { createLogger } from "../../../agent/core/telemetry/logger.ts";
import { Status } from "../../../agent/core/telemetry/status.ts";
import { Guard } from "../../../agent/plugin/guard/guard.ts";
import { findNode } from "../../../agent/plugin/guard/pod-node.ts";
import { scratchDir } from "../../support/scratch.ts";

const OFFERED = { devices: [], present: [], isHeld: () => false, isDeviceHeld: () => false, isSettling: false };
const FILE = { name: "stick.serial", paths: ["/dev/hwlabel/meter"], given: "c188:0" };

/** A node with one holder, whose calls are only noted. */
function create(overrides: object = {}) {
  const runDir = scratchDir();
  const calls: string[] = [];
  const links = new Map();
  const nodes = { links, rawUsb: { openAddresses: () => calls.push("addresses") } };
  const node = {
    markers: { prune() {} },
    udev: { keep() {}, linksOf: () => [], announce() {} },
    findCgroups: () => ({ parents: [], containers: [{ cgroup: "/pod/one", podUid: "uid" }] }),
    watch: () => () => {},
    keepPinsOf() {},
    identify: () => ({ name: "main", shares: ["stick-0"], files: [FILE] }),
    enforce: (_, { allow }) => calls.push(`filter [${allow}]`) && false,
    write: () => calls.push("files") && { transient: [] },
    isWrapped: () => false,
    isInUse: () => false,
    end: () => calls.push("end"),
    ...overrides,
  };
  return {
    runDir,
    calls,
    links,
    plug(number: string) {
      const witness = `${runDir}/witness`;
      mkdirSync(witness);
      const link = { number, witness, passage: "", permanence: "removable", kernelPath: "/dev/tty", names: [] };
      links.set(FILE.name, link);
    },
    start(find: () => unknown = () => node) {
      const status = new Status(createLogger("silent", () => {}));
      const guard = new Guard({ api: "device-plugin", runDir, nodes, findNode: find, status });
      const stopped = new AbortController();
      onTestFinished(() => stopped.abort());
      guard.start({ signal: stopped.signal, onChange() {} });
      guard.follow(OFFERED);
      return { guard, status };
    },
  };
}

test("on a machine with no pod cgroups the guard adds nothing, writes nothing and binds no system call", () => {
  const { runDir, start } = create();
  const cgroupDir = scratchDir();
  mkdirSync(`${cgroupDir}/system.slice`);
  const { guard } = start(() =>
    findNode({ runDir, socketFolder: runDir, cgroupDir, bpfDir: runDir, calls: undefined }),
  );
  const edits = { devices: [], mounts: [] };
  expect(guard.editsFor(["stick-0"], edits)).toBe(edits);
  expect([guard.cannotGuard, guard.containers, readdirSync(runDir)]).toEqual([undefined, undefined, []]);
});

test("a new address of raw USB opens only after the holder's filter and files are renewed", () => {
  const { calls, plug, start } = create();
  plug("c188:1");
  start();
  expect(calls).toEqual(["filter [c188:1]", "files", "addresses"]);
});

test("a device that is no longer offered stays with its holder, through a restart too, until it is unplugged", () => {
  const { runDir, calls, links, plug, start } = create();
  plug("c188:0");
  start();
  links.clear();
  calls.length = 0;
  const { guard } = start();
  expect(calls.splice(0)).toEqual(["addresses"]);

  // Another device's folder comes to have the same path.
  renameSync(`${runDir}/witness`, `${runDir}/gone`);
  mkdirSync(`${runDir}/witness`);
  guard.follow(OFFERED);
  expect(calls).toEqual(["filter []", "files", "addresses"]);
});

test("only a node that can neither follow nor end withholds, and its holders are unguarded", () => {
  const write = () => {
    throw new Error("no following");
  };
  const outcomes = [undefined, "no ending"].map((cannotEnd) => {
    const { plug, start } = create({ cannotFollow: "no following", cannotEnd, write });
    plug("c188:0");
    const { guard } = start();
    return [guard.cannotGuard, guard.containers[0].unguarded];
  });
  expect(outcomes).toEqual([
    [undefined, undefined],
    ["no following, and no ending", "no following, and no ending"],
  ]);
});

test("while the containers cannot be listed, that is a problem on the Node, and the known ones are still guarded", () => {
  let isBroken = false;
  const findCgroups = () => {
    if (isBroken) throw new Error("EMFILE");
    return { parents: [], containers: [{ cgroup: "/pod/one", podUid: "uid" }] };
  };
  const { runDir, calls, plug, start } = create({ findCgroups });
  plug("c188:0");
  const { guard, status } = start();
  isBroken = true;
  renameSync(`${runDir}/witness`, `${runDir}/gone`);
  guard.follow(OFFERED);
  expect(calls).toContain("filter []");
  expect(status.problems).toEqual([{ cause: "guard", message: "the guard cannot list the containers: EMFILE" }]);
});
