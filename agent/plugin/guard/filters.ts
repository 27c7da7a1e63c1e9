// On cgroup v2, a BPF program decides which devices a container may open. The runtime writes it at the start, and a
// hardened kernel lets nobody read it back. So the guard does not edit that program. It swaps in a wrapper:
//
//     the numbers that the container's devices have now      allowed
//     the numbers that they had at its start, and have lost  refused
//     any other request                                      a tail call to the runtime's program
//
// The runtime's program sits in a slot, which the kernel empties unless the slot is pinned in the node's /sys/fs/bpf.
// The tail call then fails, and the wrapper goes on to allow what every container has, such as /dev/null.
import { existsSync, mkdirSync, openSync, readdirSync, rmSync } from "node:fs";
import { shortHash } from "../../core/text/hash.ts";
import type { Bpf, Program } from "./bpf.ts";
import { ignoring, withDescriptor } from "./kernel.ts";

/** Numbers such as `c188:0`. */
export interface FilterRules {
  readonly allow: readonly string[];
  readonly refuse: readonly string[];
}

// The kernel allows a name 15 characters. The rest is a hash of the rules, which shows whether a wrapper is current.
const WRAPPER_PREFIX = "hwl_";
const NAME_LENGTH = 15;

export class Filters {
  constructor(
    private readonly bpf: Bpf,
    /** The guard's own folder in the BPF file system. */
    private readonly pins: string,
  ) {}

  /** Throws unless the kernel accepts a wrapper from this process. It attaches nothing. */
  probe(cgroup: string): void {
    const { bpf } = this;
    withDescriptor(openSync(cgroup, "r"), (fd) => bpf.attachedTo(fd));
    withDescriptor(bpf.createSlot(), (slot) => this.#withWrapper({ allow: [], refuse: [] }, slot, () => {}));
    mkdirSync(this.pins, { recursive: true });
  }

  isWrapped(container: string): boolean {
    return filteredCgroups(container).some((cgroup) =>
      withDescriptor(openSync(cgroup, "r"), (fd) => this.bpf.attachedTo(fd).some(isWrapper)),
    );
  }

  /** Makes all filters of a container follow the rules. Returns whether it was under no wrapper until now. */
  enforce(container: string, rules: FilterRules): boolean {
    const found = filteredCgroups(container).flatMap((cgroup) =>
      withDescriptor(openSync(cgroup, "r"), (fd) => {
        const attempt = (): Program[] => this.#enforceOn(fd, container, rules);
        // systemd may detach a program between the listing and the swap.
        return ignoring(["ENOENT"], attempt) ?? attempt();
      }),
    );
    if (found.length === 0) throw new Error("it has no device filter");
    return !found.some(isWrapper);
  }

  /** Removes the pins of all other containers, which have ended. */
  keepPinsOf(containers: readonly string[]): void {
    const pins = ignoring(["ENOENT"], () => readdirSync(this.pins)) ?? [];
    if (pins.length === 0) return;
    const owners = new Set(containers.map(shortHash));
    for (const pin of pins) if (!owners.has(pin.slice(0, pin.indexOf("-")))) rmSync(`${this.pins}/${pin}`);
  }

  /** Returns the programs that it found. */
  #enforceOn(cgroup: number, container: string, rules: FilterRules): Program[] {
    const { bpf } = this;
    const programs = bpf.attachedTo(cgroup);
    const originals = programs.filter((program) => !isWrapper(program));
    const swap = (old: Program, slot: number): void =>
      this.#withWrapper(rules, slot, (wrapper) => bpf.replace(cgroup, old, wrapper));

    for (const original of originals) {
      withDescriptor(bpf.createSlot(), (slot) => {
        bpf.fillSlot(slot, original);
        mkdirSync(this.pins, { recursive: true });
        const pin = this.#pinOf(container, bpf.idOfSlot(slot));
        bpf.pin(slot, pin);
        try {
          swap(original, slot);
        } catch (error) {
          rmSync(pin);
          throw error;
        }
      });
    }
    for (const wrapper of programs.filter(isWrapper)) {
      const isCurrent = wrapper.name === nameOf(rules);
      if (isCurrent && originals.length === 0) continue;
      withDescriptor(bpf.openSlot(wrapper.map), (slot) => {
        const wrapped = bpf.programIn(slot);
        if (wrapped && originals.some((original) => supersedes(original, wrapped))) {
          bpf.detach(cgroup, wrapper);
          rmSync(this.#pinOf(container, wrapper.map), { force: true });
        } else if (!isCurrent) swap(wrapper, slot);
      });
    }
    return programs;
  }

  #withWrapper(rules: FilterRules, slot: number, work: (wrapper: number) => void): void {
    withDescriptor(this.bpf.load(nameOf(rules), compileWrapper(rules, slot)), work);
  }

  #pinOf(container: string, slotId: number): string {
    return `${this.pins}/${shortHash(container)}-${slotId}`;
  }
}

/** Under systemd, crun runs the container in a child cgroup. By its version, it filters the child, the parent or both. */
function filteredCgroups(container: string): string[] {
  return [container, `${container}/container`].filter((cgroup) => existsSync(cgroup));
}

function isWrapper({ name }: Program): boolean {
  return name.startsWith(WRAPPER_PREFIX);
}

function nameOf(rules: FilterRules): string {
  return `${WRAPPER_PREFIX}${shortHash(JSON.stringify(rules))}`.slice(0, NAME_LENGTH);
}

/**
 * systemd attaches its filter anew at each daemon-reload and resize, and cannot detach the old one from its wrapper.
 * The guard does that for it, or the wrappers would pile up to the kernel's limit.
 */
function supersedes(program: Program, earlier: Program): boolean {
  return program.tag === earlier.tag || (program.name !== "" && program.name === earlier.name);
}

/** null, zero, full, random, urandom, tty, ptmx and the terminals, which the OCI runtime spec gives every container. */
const DEFAULT_DEVICES = ["c1:3", "c1:5", "c1:7", "c1:8", "c1:9", "c5:0", "c5:2", "c136:*"];

interface Instruction {
  readonly opcode: number;
  readonly to?: number;
  readonly from?: number;
  readonly offset?: number;
  readonly value?: number;
}

const LOAD_WORD = 0x61;
const LOAD_WIDE = 0x18;
const AND = 0x54;
const SHIFT_RIGHT = 0x74;
const SET = 0xb7;
const SKIP_IF_EQUAL = 0x15;
const SKIP_UNLESS_EQUAL = 0x55;
const CALL = 0x85;
const EXIT = 0x95;
const PSEUDO_MAP_FD = 1;
const TAIL_CALL = 12;

// Registers. A call takes its arguments in 1 to 3, and keeps only 6 to 9.
const RESULT = 0;
const REQUEST = 1;
const TYPE = 6;
const ACCESS = 7;
const MAJOR = 8;
const MINOR = 9;

const BLOCK_DEVICE = 1;
const CHARACTER_DEVICE = 2;
const ACCESS_MKNOD = 1;

/** `slot` is a file descriptor. */
export function compileWrapper({ allow, refuse }: FilterRules, slot: number): Buffer {
  const ours = [
    ...allow.flatMap((number) => answerFor(number, true)),
    ...refuse.flatMap((number) => answerFor(number, false)),
  ];
  const allowing = answer(true);
  return assemble([
    // The request is three words: `access << 16 | type`, the major and the minor.
    { opcode: LOAD_WORD, to: TYPE, from: REQUEST },
    { opcode: AND, to: TYPE, value: 0xffff },
    { opcode: LOAD_WORD, to: ACCESS, from: REQUEST },
    { opcode: SHIFT_RIGHT, to: ACCESS, value: 16 },
    { opcode: LOAD_WORD, to: MAJOR, from: REQUEST, offset: 4 },
    { opcode: LOAD_WORD, to: MINOR, from: REQUEST, offset: 8 },
    // Making a node reaches no device, so that is left to the runtime.
    { opcode: SKIP_IF_EQUAL, to: ACCESS, value: ACCESS_MKNOD, offset: ours.length },
    ...ours,
    // tail_call(request, slot, 0). The wide load takes the room of two instructions.
    { opcode: LOAD_WIDE, to: 2, from: PSEUDO_MAP_FD, value: slot },
    { opcode: 0 },
    { opcode: SET, to: 3, value: 0 },
    { opcode: CALL, value: TAIL_CALL },
    { opcode: SKIP_UNLESS_EQUAL, to: ACCESS, value: ACCESS_MKNOD, offset: allowing.length },
    ...allowing,
    ...DEFAULT_DEVICES.flatMap((number) => answerFor(number, true)),
    ...answer(false),
  ]);
}

/** Answers a request for this number, and goes on to the next instruction for any other. */
function answerFor(number: string, isAllowed: boolean): Instruction[] {
  const [major, minor] = number.slice(1).split(":");
  const tests = [
    { to: TYPE, value: number.startsWith("b") ? BLOCK_DEVICE : CHARACTER_DEVICE },
    { to: MAJOR, value: Number(major) },
  ];
  if (minor !== "*") tests.push({ to: MINOR, value: Number(minor) });
  const block = [...tests.map((test) => ({ opcode: SKIP_UNLESS_EQUAL, ...test })), ...answer(isAllowed)];
  return block.map((step, index) => (index < tests.length ? { ...step, offset: block.length - index - 1 } : step));
}

function answer(isAllowed: boolean): Instruction[] {
  return [{ opcode: SET, to: RESULT, value: Number(isAllowed) }, { opcode: EXIT }];
}

function assemble(program: readonly Instruction[]): Buffer {
  const bytes = Buffer.alloc(8 * program.length);
  for (const [index, { opcode, to = 0, from = 0, offset = 0, value = 0 }] of program.entries()) {
    bytes.set([opcode, to | (from << 4)], 8 * index);
    bytes.writeInt16LE(offset, 8 * index + 2);
    bytes.writeInt32LE(value, 8 * index + 4);
  }
  return bytes;
}
