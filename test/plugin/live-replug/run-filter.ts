import { readFileSync } from "node:fs";
import { join } from "node:path";

/** Filters as the kernel gave them back in the guest. test/fixtures/README.md says of which containers. */
export const RECORDED: Record<string, Buffer> = Object.fromEntries(
  Object.entries<string>(
    JSON.parse(readFileSync(join(import.meta.dirname, "../../fixtures/device-filters.json"), "utf8")),
  ).map(([name, base64]) => [name, Buffer.from(base64, "base64")]),
);

/** Runs a program on a request such as `c188:0`, as the kernel does. It shares no code with the product. */
export function allows(program: Buffer, number: string, access = "rw") {
  const bits = [..."mrw"].reduce((sum, letter, bit) => sum + (access.includes(letter) ? 2 ** bit : 0), 0);
  const request = [(bits << 16) | (number[0] === "b" ? 1 : 2), ...number.slice(1).split(":").map(Number)];
  const r: number[] = [];
  for (let at = 0; ; at += 8) {
    const [opcode, to, from] = [program[at], program[at + 1] & 15, program[at + 1] >> 4];
    const [offset, constant] = [program.readInt16LE(at + 2), program.readInt32LE(at + 4)];
    if (opcode === 0x95) return r[0] === 1;
    if (opcode === 0x61) r[to] = request[offset / 4];
    else if (opcode === 0x54) r[to] &= constant;
    else if (opcode === 0x74) r[to] >>>= constant;
    else if (opcode === 0xb4 || opcode === 0xb7) r[to] = constant;
    else if (opcode === 0xbc) r[to] = r[from];
    else if (opcode === 0x05) at += 8 * offset;
    else if (opcode === 0x55) at += r[to] === constant ? 0 : 8 * offset;
    else if (opcode === 0x5d) at += r[to] === r[from] ? 0 : 8 * offset;
    else throw new Error(`opcode ${opcode.toString(16)}`);
  }
}

/** Requests for the numbers that a runtime's defaults name, and for the neighbours of those. */
export const REQUESTS = ["b", "c"].flatMap((type) =>
  [0, 1, 5, 8, 10, 136, 188, 189].flatMap((major) =>
    [0, 1, 2, 3, 5, 9, 200].flatMap((minor) =>
      ["r", "w", "rw", "m"].map((access) => [`${type}${major}:${minor}`, access] as const),
    ),
  ),
);

/** The requests that the program allows, such as `c188:0 rw`. */
export const allowedBy = (program: Buffer) =>
  REQUESTS.filter(([number, access]) => allows(program, number, access)).map((request) => request.join(" "));
