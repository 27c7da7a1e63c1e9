// The bpf(2) commands for device filters. Constants and offsets are from the kernel's include/uapi/linux/bpf.h.
import { ignoring, type Kernel, withDescriptor } from "./kernel.ts";

/** What the kernel says of a program even where it hides the instructions. */
export interface Program {
  readonly id: number;
  readonly name: string;
  /** A hash of the instructions. */
  readonly tag: string;
  /** The ID of the first map that it uses, or 0. */
  readonly map: number;
}

const MAP_CREATE = 0;
const MAP_LOOKUP_ELEM = 1;
const MAP_UPDATE_ELEM = 2;
const PROG_LOAD = 5;
const OBJ_PIN = 6;
const PROG_ATTACH = 8;
const PROG_DETACH = 9;
const PROG_GET_FD_BY_ID = 13;
const MAP_GET_FD_BY_ID = 14;
const OBJ_GET_INFO_BY_FD = 15;
const PROG_QUERY = 16;

const MAP_TYPE_PROG_ARRAY = 3;
const PROG_TYPE_CGROUP_DEVICE = 15;
const ATTACH_CGROUP_DEVICE = 6;
const F_ALLOW_MULTI = 2;
const F_REPLACE = 4;
const MAX_PROGRAMS_PER_CGROUP = 64;
const MAX_LOAD_TRIES = 20;
// More than any command needs: some kernels write a query's later fields whatever size they are told.
const STRUCT_BYTES = 128;

/** By offset. A number is a 32-bit field, a buffer is a pointer to it, and a string is written in place. */
type Fields = Readonly<Record<number, number | Buffer | string>>;

/** A `slot` is a program array with one entry. `cgroup` and `slot` are file descriptors, which the caller closes. */
export class Bpf {
  constructor(private readonly kernel: Pick<Kernel, "bpf" | "addressOf">) {}

  /** The device filters of the cgroup itself. A request must pass all of them. */
  attachedTo(cgroup: number): Program[] {
    const ids = Buffer.alloc(4 * MAX_PROGRAMS_PER_CGROUP);
    const query = this.#struct({ 0: cgroup, 4: ATTACH_CGROUP_DEVICE, 16: ids, 24: MAX_PROGRAMS_PER_CGROUP });
    this.kernel.bpf(PROG_QUERY, query);
    return Array.from({ length: query.readUInt32LE(24) }, (_, index) => this.#describe(ids.readUInt32LE(4 * index)));
  }

  /** Gives a file descriptor. */
  load(name: string, instructions: Buffer): number {
    const count = instructions.length / 8;
    const licence = Buffer.from("Apache-2.0\0");
    const load = (): number =>
      this.#call(PROG_LOAD, { 0: PROG_TYPE_CGROUP_DEVICE, 4: count, 8: instructions, 16: licence, 48: name });
    // The verifier gives up with EAGAIN whenever a signal arrives, which is no reason to end a container.
    for (let tries = 1; tries < MAX_LOAD_TRIES; tries++) {
      const fd = ignoring(["EAGAIN"], load);
      if (fd !== undefined) return fd;
    }
    return load();
  }

  /** Swaps in one step, so the cgroup is never without a filter. */
  replace(cgroup: number, old: Program, loaded: number): void {
    const flags = F_ALLOW_MULTI | F_REPLACE;
    this.#withProgram(old.id, (fd) =>
      this.#call(PROG_ATTACH, { 0: cgroup, 4: loaded, 8: ATTACH_CGROUP_DEVICE, 12: flags, 16: fd }),
    );
  }

  detach(cgroup: number, program: Program): void {
    this.#withProgram(program.id, (fd) => this.#call(PROG_DETACH, { 0: cgroup, 4: fd, 8: ATTACH_CGROUP_DEVICE }));
  }

  createSlot(): number {
    return this.#call(MAP_CREATE, { 0: MAP_TYPE_PROG_ARRAY, 4: 4, 8: 4, 12: 1 });
  }

  openSlot(id: number): number {
    return this.#call(MAP_GET_FD_BY_ID, { 0: id });
  }

  idOfSlot(slot: number): number {
    return this.#info(slot, {}, 8).readUInt32LE(4);
  }

  fillSlot(slot: number, program: Program): void {
    this.#withProgram(program.id, (fd) => {
      const value = Buffer.alloc(4);
      value.writeUInt32LE(fd);
      this.#call(MAP_UPDATE_ELEM, { 0: slot, 8: Buffer.alloc(4), 16: value });
    });
  }

  /** Undefined if it is empty. */
  programIn(slot: number): Program | undefined {
    const value = Buffer.alloc(4);
    return ignoring(["ENOENT"], () => {
      this.#call(MAP_LOOKUP_ELEM, { 0: slot, 8: Buffer.alloc(4), 16: value });
      return this.#describe(value.readUInt32LE());
    });
  }

  pin(slot: number, path: string): void {
    this.#call(OBJ_PIN, { 0: Buffer.from(`${path}\0`), 8: slot });
  }

  #describe(id: number): Program {
    const maps = Buffer.alloc(4);
    const info = this.#withProgram(id, (fd) => this.#info(fd, { 52: 1, 56: maps }, 80));
    const name = info.toString("latin1", 64, info.indexOf(0, 64));
    return { id, name, tag: info.toString("hex", 8, 16), map: maps.readUInt32LE() };
  }

  #info(fd: number, fields: Fields, length: number): Buffer {
    const info = this.#struct(fields);
    this.#call(OBJ_GET_INFO_BY_FD, { 0: fd, 4: length, 8: info });
    return info;
  }

  #withProgram<Result>(id: number, work: (fd: number) => Result): Result {
    return withDescriptor(this.#call(PROG_GET_FD_BY_ID, { 0: id }), work);
  }

  #call(command: number, fields: Fields): number {
    return this.kernel.bpf(command, this.#struct(fields));
  }

  /** The result refers to its fields, so that their buffers are not collected while the kernel has their addresses. */
  #struct(fields: Fields): Buffer {
    const bytes = Buffer.alloc(STRUCT_BYTES);
    for (const [offset, value] of Object.entries(fields)) {
      if (typeof value === "number") bytes.writeUInt32LE(value, Number(offset));
      else if (typeof value === "string") bytes.write(value, Number(offset));
      else bytes.writeBigUInt64LE(this.kernel.addressOf(value), Number(offset));
    }
    return Object.assign(bytes, { fields });
  }
}
