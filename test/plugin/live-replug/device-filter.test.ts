import fc from "fast-check";
import { expect, test } from "vitest";
import { compileFilter, decompileFilter } from "../../../agent/plugin/live-replug/device-filter.ts";
import { allowedBy, RECORDED } from "./run-filter.ts";

test.each(Object.keys(RECORDED))("the filter of %s is compiled back to one that allows the same", (name) => {
  const rules = decompileFilter(RECORDED[name]);

  expect(rules).toContainEqual({ type: "c", major: 1, minor: 3, access: 7 });
  expect(rules).toContainEqual({ type: "c", access: 1 });
  expect(rules).toContainEqual({ type: "c", major: 188, minor: 0, access: 6 });
  expect(allowedBy(compileFilter(rules))).toEqual(allowedBy(RECORDED[name]));
});

test("any list of rules is read back as it was compiled", () => {
  const rule = fc.record(
    {
      type: fc.constantFrom("b" as const, "c" as const),
      major: fc.nat(4095),
      minor: fc.nat(2 ** 20 - 1),
      access: fc.nat(7),
    },
    { requiredKeys: ["access"] },
  );
  fc.assert(
    fc.property(fc.array(rule), (rules) => void expect(decompileFilter(compileFilter(rules))).toEqual(rules)),
    { seed: 1 },
  );
});

test("a program with any one byte changed is refused, or is read as what it now allows", () => {
  const change = fc.tuple(fc.constantFrom(...Object.values(RECORDED)), fc.nat(), fc.nat(8), fc.boolean());
  const outcomes = new Set<string>();
  fc.assert(
    fc.property(change, ([recorded, at, value, asOpcode]) => {
      const program = Buffer.from(recorded);
      const opcodes = [0x05, 0x15, 0x54, 0x55, 0x5d, 0x95, 0xb4, 0xb7, 0xbc];
      if (asOpcode) program[(at * 8) % program.length] = opcodes[value];
      else program[at % program.length] = value;
      const rules = decompileFilter(program);
      outcomes.add(rules ? "read" : "refused");
      if (rules) expect(allowedBy(compileFilter(rules))).toEqual(allowedBy(program));
    }),
    { seed: 1, numRuns: 600 },
  );
  expect(outcomes).toEqual(new Set(["read", "refused"]));
});

test.each([
  ["allows what no rule names", (program: Buffer) => program.fill(1, program.length - 12, program.length - 11)],
  ["has a rule that denies", (program: Buffer) => program.fill(0, program.length - 28, program.length - 27)],
  ["is cut short", (program: Buffer) => program.subarray(0, -8)],
  ["is empty", (program: Buffer) => program.subarray(0, 0)],
])("a program that %s is refused", (_, alter) => {
  expect(decompileFilter(alter(compileFilter([{ type: "c", major: 1, minor: 3, access: 7 }])))).toBeUndefined();
});
