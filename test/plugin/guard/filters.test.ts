import { mkdirSync, openSync, readdirSync, readlinkSync, writeFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { compileWrapper, Filters } from "../../../agent/plugin/guard/filters.ts";
import { scratchDir } from "../../support/scratch.ts";

type Filter = (number: string, access: string) => boolean;

/** Runs a program as the kernel does. `inSlot` is what its tail call leads to. It shares no code with the product. */
function run(program: Buffer, number: string, access: string, inSlot?: Filter) {
  const bits = [..."mrw"].reduce((sum, letter, bit) => sum + (access.includes(letter) ? 2 ** bit : 0), 0);
  const request = [(bits << 16) | (number[0] === "b" ? 1 : 2), ...number.slice(1).split(":").map(Number)];
  const r: unknown[] = [undefined, request];
  const read = (register: number) => {
    if (r[register] === undefined) throw new Error(`r${register} is read before it is set`);
    return r[register] as number;
  };
  for (let at = 0; ; at += 8) {
    const [opcode, to, from] = [program[at], program[at + 1] & 15, program[at + 1] >> 4];
    const [offset, constant] = [program.readInt16LE(at + 2), program.readInt32LE(at + 4)];
    if (opcode === 0x95) return read(0) === 1;
    if (opcode === 0x61) r[to] = read(from)[offset / 4];
    else if (opcode === 0x54) r[to] = read(to) & constant;
    else if (opcode === 0x74) r[to] = read(to) >>> constant;
    else if (opcode === 0xb7) r[to] = constant;
    else if (opcode === 0x15) at += read(to) === constant ? 8 * offset : 0;
    else if (opcode === 0x55) at += read(to) === constant ? 0 : 8 * offset;
    else if (opcode === 0x18 && from === 1) {
      r[to] = "slot";
      at += 8;
    } else if (opcode === 0x85 && constant === 12) {
      expect(r.slice(1, 4)).toEqual([request, "slot", 0]);
      if (inSlot) return inSlot(number, access);
      r.fill(undefined, 0, 6);
    } else throw new Error(`opcode ${opcode.toString(16)}`);
  }
}

const NUMBER = fc
  .tuple(fc.constantFrom("b", "c"), fc.constantFrom(8, 13, 188, 189, 511), fc.constantFrom(0, 1, 2, 2 ** 20 - 1))
  .map(([type, major, minor]) => `${type}${major}:${minor}`);

test("a wrapper decides for the numbers in its rules, and leaves every other request to the runtime", () => {
  const numbers = fc.uniqueArray(NUMBER, { maxLength: 30 });
  const access = fc.constantFrom("r", "w", "rw", "m");
  fc.assert(
    fc.property(numbers, fc.nat(30), NUMBER, access, fc.boolean(), (all, split, number, how, runtimeAllows) => {
      const rules = { allow: all.slice(0, split), refuse: all.slice(split) };
      const expected = all.includes(number) && how !== "m" ? rules.allow.includes(number) : runtimeAllows;
      expect(run(compileWrapper(rules, 7), number, how, () => runtimeAllows)).toBe(expected);
    }),
    { seed: 27, numRuns: 500 },
  );
});

test("with its slot empty, a wrapper allows the container's own devices and the OCI defaults, and nothing else", () => {
  const program = compileWrapper({ allow: ["c188:1"], refuse: ["c188:0"] }, 7);
  const allowed = ["c188:1", "c1:3", "c1:5", "c1:7", "c1:8", "c1:9", "c5:0", "c5:2", "c136:0", "c136:900"];
  const refused = ["c188:0", "c188:2", "b188:1", "c1:1", "c1:11", "b1:3", "c5:1", "b136:0", "c10:229"];
  expect([...allowed, ...refused].filter((number) => run(program, number, "rw"))).toEqual(allowed);
  expect(run(program, "b8:0", "m")).toBe(true);
});

/** A kernel's attached programs and slots, over folders that stand for cgroups. */
function createNode() {
  const dir = scratchDir();
  const attached = new Map<string, { id: number; name: string; tag: string; map: number; filter: Filter }[]>();
  const slots = new Map<number, { program?: { filter: Filter }; pin?: string }>();
  const byDescriptor = new Map();
  let ids = 0;
  const open = (value: unknown) => {
    const fd = openSync("/dev/null", "r");
    byDescriptor.set(fd, value);
    return fd;
  };
  const on = (fd: number) => attached.get(readlinkSync(`/proc/self/fd/${fd}`)) ?? [];
  const pins = () => readdirSync(`${dir}/pins`);
  const inSlot = (id: number) => (pins().includes(slots.get(id).pin) ? slots.get(id).program : undefined);
  const bpf = {
    loads: 0,
    attachedTo: (cgroup) => [...on(cgroup)],
    createSlot: () => open(slots.set(++ids, {}) && ids),
    openSlot: open,
    idOfSlot: (slot) => byDescriptor.get(slot),
    fillSlot: (slot, program) => Object.assign(slots.get(byDescriptor.get(slot)), { program }),
    programIn: (slot) => inSlot(byDescriptor.get(slot)),
    pin(slot, path) {
      writeFileSync(path, "");
      slots.get(byDescriptor.get(slot)).pin = path.split("/").at(-1);
    },
    load(name, code: Buffer) {
      bpf.loads++;
      const wide = [...Array(code.length / 8).keys()].find((index) => code[8 * index] === 0x18);
      const map = byDescriptor.get(code.readInt32LE(8 * wide + 4));
      const filter: Filter = (number, access) => run(code, number, access, inSlot(map)?.filter);
      return open({ id: ++ids, name, tag: name, map, filter });
    },
    replace: (cgroup, old, loaded) => on(cgroup).splice(on(cgroup).indexOf(old), 1, byDescriptor.get(loaded)),
    detach: (cgroup, program) => on(cgroup).splice(on(cgroup).indexOf(program), 1),
  };
  return {
    bpf,
    pins,
    filters: new Filters(bpf, `${dir}/pins`),
    /** Attaches a filter as a runtime or systemd does, and gives the cgroup's path. */
    attach(name: string, allows: string[], programName = "") {
      const cgroup = `${dir}/${name}`;
      mkdirSync(cgroup, { recursive: true });
      const filter = (number: string) => allows.includes(number);
      const program = { id: ++ids, name: programName, tag: allows.join(), map: 0, filter };
      attached.set(cgroup, [...(attached.get(cgroup) ?? []), program]);
      return cgroup;
    },
    count: (cgroup: string) => attached.get(cgroup).length,
    /** What a process in the innermost of these cgroups may open. */
    opens: (...cgroups: string[]) =>
      ["c1:3", "c188:0", "c188:1", "c188:2", "c195:0"].filter((number) =>
        cgroups.flatMap((cgroup) => attached.get(cgroup) ?? []).every(({ filter }) => filter(number, "rw")),
      ),
  };
}

const GIVEN = ["c1:3", "c188:0", "c195:0"];
const MOVED = { allow: ["c188:1"], refuse: ["c188:0"] };

test("a number that a wrapper allowed is taken back at the next move, and no change loads nothing", () => {
  const node = createNode();
  const cgroup = node.attach("a", GIVEN);
  expect(node.filters.isWrapped(cgroup)).toBe(false);
  expect(node.filters.enforce(cgroup, MOVED)).toBe(true);
  expect(node.filters.isWrapped(cgroup)).toBe(true);
  expect(node.opens(cgroup)).toEqual(["c1:3", "c188:1", "c195:0"]);
  expect(node.filters.enforce(cgroup, { allow: ["c188:2"], refuse: ["c188:0"] })).toBe(false);
  expect(node.opens(cgroup)).toEqual(["c1:3", "c188:2", "c195:0"]);
  node.filters.enforce(cgroup, { allow: ["c188:2"], refuse: ["c188:0"] });
  expect([node.bpf.loads, node.pins().length]).toEqual([2, 1]);
});

test("systemd's filters do not pile up over a hundred reloads, and its latest rules are the ones that count", () => {
  const node = createNode();
  const cgroup = node.attach("a", GIVEN);
  for (let reload = 0; reload < 100; reload++) {
    node.attach("a", reload < 99 ? ["c1:3", "c188:0"] : GIVEN, "sd_devices");
    node.filters.enforce(cgroup, MOVED);
  }
  expect(node.count(cgroup)).toBeLessThanOrEqual(2);
  expect(node.pins()).toHaveLength(node.count(cgroup));
  expect(node.opens(cgroup)).toEqual(["c1:3", "c188:1", "c195:0"]);
});

test("what any of several filters refuses stays refused", () => {
  const node = createNode();
  const cgroup = node.attach("a", GIVEN);
  node.filters.enforce(cgroup, MOVED);
  node.attach("a", ["c1:3", "c188:0", "c188:2"]);
  node.filters.enforce(cgroup, MOVED);
  expect(node.opens(cgroup)).toEqual(["c1:3", "c188:1"]);
});

test("crun's child cgroup is wrapped too, and a container with no filter is an error", () => {
  const node = createNode();
  const child = node.attach("a/container", GIVEN);
  const cgroup = node.attach("a", GIVEN);
  node.filters.enforce(cgroup, MOVED);
  expect(node.opens(cgroup, child)).toEqual(["c1:3", "c188:1", "c195:0"]);
  expect(() => node.filters.enforce(scratchDir(), MOVED)).toThrow("it has no device filter");
});

test("only the pins of containers that have ended are removed, and a failed swap leaves none", () => {
  const node = createNode();
  const [running, ended, failing] = ["a", "b", "c"].map((name) => node.attach(name, GIVEN));
  for (const cgroup of [running, ended]) node.filters.enforce(cgroup, MOVED);
  node.bpf.replace = () => {
    throw new Error("bpf: EPERM");
  };
  expect(() => node.filters.enforce(failing, MOVED)).toThrow("EPERM");
  node.filters.keepPinsOf([running, failing]);
  expect(node.pins()).toHaveLength(1);
  expect(node.opens(running)).toEqual(["c1:3", "c188:1", "c195:0"]);
});
