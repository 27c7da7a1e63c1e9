// A cgroup v2 device filter is a BPF program. runc, crun and systemd all compile a list of rules into the same shape:
//
//     load the request into r2 (type), r3 (access), r4 (major) and r5 (minor)
//     for each rule: go to the next rule if a field differs; otherwise return 1
//     return 0
//
// This file converts between that shape and the list. It refuses any other program rather than guess what it allows.

/** Allows `access` to the devices that match. A field that is left out matches anything. */
export interface FilterRule {
  readonly type?: "b" | "c";
  readonly major?: number;
  readonly minor?: number;
  /** A sum of the bits in ACCESS. */
  readonly access: number;
}

export const ACCESS = { mknod: 1, read: 2, write: 4, all: 7 };

type Instruction = readonly [opcode: number, destination: number, source: number, offset: number, constant: number];

const INSTRUCTION_BYTES = 8;
// Opcodes, named after the kernel's macros.
const [LDX_W, AND32_K, RSH32_K, MOV32_K, MOV64_K, MOV32_X] = [0x61, 0x54, 0x74, 0xb4, 0xb7, 0xbc];
const [JA, JNE_K, JNE_X, EXIT] = [0x05, 0x55, 0x5d, 0x95];
const [RESULT, SCRATCH, TYPE, REQUESTED, MAJOR, MINOR] = [0, 1, 2, 3, 4, 5];
const TYPE_CODES = { b: 1, c: 2 };

// At the start, r1 points to the request: `access << 16 | type`, the major and the minor, in 32 bits each.
const LOAD_REQUEST: readonly Instruction[] = [
  [LDX_W, TYPE, 1, 0, 0],
  [AND32_K, TYPE, 0, 0, 0xffff],
  [LDX_W, REQUESTED, 1, 0, 0],
  [RSH32_K, REQUESTED, 0, 0, 16],
  [LDX_W, MAJOR, 1, 4, 0],
  [LDX_W, MINOR, 1, 8, 0],
];

export function compileFilter(rules: readonly FilterRule[]): Buffer {
  const program = [...LOAD_REQUEST, ...rules.flatMap(compileRule), ...returning(0)];
  const bytes = Buffer.alloc(program.length * INSTRUCTION_BYTES);
  for (const [index, [opcode, destination, source, offset, constant]] of program.entries()) {
    const at = index * INSTRUCTION_BYTES;
    bytes.set([opcode, destination | (source << 4)], at);
    bytes.writeInt16LE(offset, at + 2);
    bytes.writeInt32LE(constant, at + 4);
  }
  return bytes;
}

/** Undefined unless the program is a list of rules that allow, followed by a denial of everything else. */
export function decompileFilter(bytes: Buffer): FilterRule[] | undefined {
  const program = instructionsOf(bytes);
  if (!hasAt(program, 0, LOAD_REQUEST)) return undefined;
  const rules: FilterRule[] = [];
  for (let at = LOAD_REQUEST.length; ; ) {
    let fields: Partial<FilterRule> = {};
    const jumps: number[] = [];
    for (let test = testAt(program, at); test; test = testAt(program, at)) {
      if (Object.keys(test.field).some((name) => name in fields)) return undefined;
      fields = { ...fields, ...test.field };
      at += test.length;
      jumps.push(at + test.skip);
    }
    const verdict = verdictAt(program, at);
    if (jumps.length === 0) return verdict?.result === 0 ? rules : undefined;
    if (verdict?.result !== 1) return undefined;
    at += verdict.length;
    if (jumps.some((target) => target !== at)) return undefined;
    rules.push({ access: ACCESS.all, ...fields });
  }
}

/** Whether a program of any shape has this number among its constants. */
export function hasConstant(bytes: Buffer, wanted: number): boolean {
  return instructionsOf(bytes).some(([, , , , constant]) => constant === wanted);
}

function compileRule({ type, access, major, minor }: FilterRule): Instruction[] {
  const unless = (register: number, value: number | undefined): Instruction[] =>
    value === undefined ? [] : [[JNE_K, register, 0, 0, value]];
  const block = [
    ...unless(TYPE, type && TYPE_CODES[type]),
    ...accessTest(access, 0),
    ...unless(MAJOR, major),
    ...unless(MINOR, minor),
    ...returning(1),
  ];
  return block.map(([opcode, destination, source, , constant], index) => {
    const toNextRule = opcode === JNE_K || opcode === JNE_X ? block.length - index - 1 : 0;
    return [opcode, destination, source, toNextRule, constant];
  });
}

/** Jumps if the request has a bit that `access` lacks. */
function accessTest(access: number, skip: number): Instruction[] {
  return [
    [MOV32_X, SCRATCH, REQUESTED, 0, 0],
    [AND32_K, SCRATCH, 0, 0, access],
    [JNE_X, SCRATCH, REQUESTED, skip, 0],
  ];
}

function returning(result: number): Instruction[] {
  return [
    [MOV64_K, RESULT, 0, 0, result],
    [EXIT, 0, 0, 0, 0],
  ];
}

/** A comparison of one field, `length` instructions long, which skips `skip` more if the request differs. */
function testAt(
  program: readonly Instruction[],
  at: number,
): { field: Partial<FilterRule>; length: number; skip: number } | undefined {
  const [opcode, register, , skip = 0, value] = program[at] ?? [];
  if (opcode === JNE_K) {
    if (register === MAJOR) return { field: { major: value }, length: 1, skip };
    if (register === MINOR) return { field: { minor: value }, length: 1, skip };
    const type = value === TYPE_CODES.b ? "b" : value === TYPE_CODES.c ? "c" : undefined;
    return register === TYPE && type ? { field: { type }, length: 1, skip } : undefined;
  }
  const [access, accessSkip] = [program[at + 1]?.[4] ?? 0, program[at + 2]?.[3] ?? 0];
  return hasAt(program, at, accessTest(access, accessSkip))
    ? { field: { access }, length: 3, skip: accessSkip }
    : undefined;
}

/** What the program returns from here on, if it tests nothing more. systemd jumps to one shared exit. */
function verdictAt(program: readonly Instruction[], start: number): { result?: number; length: number } | undefined {
  let result: number | undefined;
  let length: number | undefined;
  for (let at = start; at < program.length; at++) {
    const [opcode, register, , skip = 0, value] = program[at] ?? [];
    if ((opcode === MOV32_K || opcode === MOV64_K) && register === RESULT) {
      result = value;
      continue;
    }
    length ??= at + 1 - start;
    if (opcode === EXIT) return { result, length };
    if (opcode !== JA || skip < 0) return undefined;
    at += skip;
  }
  return undefined;
}

function hasAt(program: readonly Instruction[], at: number, expected: readonly Instruction[]): boolean {
  return expected.every((instruction, index) => instruction.join() === program[at + index]?.join());
}

function instructionsOf(bytes: Buffer): Instruction[] {
  return Array.from({ length: Math.floor(bytes.length / INSTRUCTION_BYTES) }, (_, index) => {
    const at = index * INSTRUCTION_BYTES;
    const registers = bytes.readUInt8(at + 1);
    return [bytes.readUInt8(at), registers & 0xf, registers >> 4, bytes.readInt16LE(at + 2), bytes.readInt32LE(at + 4)];
  });
}
