import { getSystemErrorName } from "node:util";
import type koffiModule from "koffi";

/** The bpf(2) commands that read and replace a cgroup's device filter. `cgroup` and `program` are file descriptors. */
export interface Bpf {
  /** The IDs of the device programs attached to the cgroup itself. A request must pass all of them. */
  readonly attachedTo: (cgroup: number) => number[];
  /** The caller closes the descriptor. */
  readonly open: (id: number) => number;
  /** The program's instructions, as the kernel's verifier left them. */
  readonly read: (program: number) => Buffer;
  /** The caller closes the descriptor. */
  readonly load: (instructions: Buffer) => number;
  /** Swaps in one step, so the cgroup is never without a filter. Fails if `old` is no longer attached. */
  readonly replace: (cgroup: number, old: number, program: number) => void;
  readonly detach: (cgroup: number, program: number) => void;
}

/** The call's number on each architecture. Both are little-endian, which this folder assumes throughout. */
export const BPF_SYSCALLS: Readonly<Partial<Record<string, number>>> = { x86_64: 321, aarch64: 280 };

// These values, and the offsets of the fields below, are from the kernel's include/uapi/linux/bpf.h.
const COMMANDS = {
  PROG_LOAD: 5,
  PROG_ATTACH: 8,
  PROG_DETACH: 9,
  PROG_GET_FD_BY_ID: 13,
  OBJ_GET_INFO_BY_FD: 15,
  PROG_QUERY: 16,
};
const PROG_TYPE_CGROUP_DEVICE = 15;
const ATTACH_CGROUP_DEVICE = 6;
const F_ALLOW_MULTI = 2;
const F_REPLACE = 4;
const MAX_PROGRAMS_PER_CGROUP = 64;
// More than any command needs: some kernels write a query's later fields whatever size they are told.
const STRUCT_BYTES = 128;

/** By offset. A number is a 32-bit field, and a buffer is a pointer to it. */
type Fields = Readonly<Record<number, number | Buffer>>;

export function bindBpf(koffi: typeof koffiModule, syscallNumber: number): Bpf {
  const syscall = koffi.load(null).func("syscall", "long", ["long", "long", "void *", "long"]);

  /** The result refers to its fields, so that their buffers are not collected while the kernel has their addresses. */
  function struct(fields: Fields): Buffer {
    const bytes = Buffer.alloc(STRUCT_BYTES);
    for (const [offset, value] of Object.entries(fields)) {
      if (typeof value === "number") bytes.writeUInt32LE(value, Number(offset));
      else bytes.writeBigUInt64LE(BigInt(koffi.address(value)), Number(offset));
    }
    return Object.assign(bytes, { fields });
  }

  function call(command: keyof typeof COMMANDS, attributes: Buffer): number {
    const result = Number(syscall(syscallNumber, COMMANDS[command], attributes, STRUCT_BYTES));
    if (result >= 0) return result;
    const code = getSystemErrorName(-koffi.errno());
    throw Object.assign(new Error(`bpf(BPF_${command}): ${code}`), { code });
  }

  /** Copies as much of the program as fits, and gives its whole length. */
  function copyInstructions(program: number, into: Buffer): number {
    const info = struct({ 20: into.length, 32: into });
    call("OBJ_GET_INFO_BY_FD", struct({ 0: program, 4: 40, 8: info }));
    return info.readUInt32LE(20);
  }

  return {
    attachedTo(cgroup) {
      const ids = Buffer.alloc(4 * MAX_PROGRAMS_PER_CGROUP);
      const query = struct({ 0: cgroup, 4: ATTACH_CGROUP_DEVICE, 16: ids, 24: MAX_PROGRAMS_PER_CGROUP });
      call("PROG_QUERY", query);
      return Array.from({ length: query.readUInt32LE(24) }, (_, index) => ids.readUInt32LE(4 * index));
    },
    open: (id) => call("PROG_GET_FD_BY_ID", struct({ 0: id })),
    read(program) {
      const instructions = Buffer.alloc(copyInstructions(program, Buffer.alloc(8)));
      copyInstructions(program, instructions);
      return instructions;
    },
    load(instructions) {
      const [licence, name] = [Buffer.from("Apache-2.0\0"), "hwlabel"];
      const request = struct({ 0: PROG_TYPE_CGROUP_DEVICE, 4: instructions.length / 8, 8: instructions, 16: licence });
      request.write(name, 48);
      return call("PROG_LOAD", request);
    },
    replace(cgroup, old, program) {
      const flags = F_ALLOW_MULTI | F_REPLACE;
      call("PROG_ATTACH", struct({ 0: cgroup, 4: program, 8: ATTACH_CGROUP_DEVICE, 12: flags, 16: old }));
    },
    detach(cgroup, program) {
      call("PROG_DETACH", struct({ 0: cgroup, 4: program, 8: ATTACH_CGROUP_DEVICE }));
    },
  };
}
