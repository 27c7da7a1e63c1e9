import { expect, test } from "vitest";
import { Bpf } from "../../../agent/plugin/guard/bpf.ts";

/** Loads a program on a kernel that first fails with each of these codes. */
function loadAfter(...codes: string[]) {
  const bpf = () => {
    const code = codes.shift();
    if (code) throw Object.assign(new Error(`bpf: ${code}`), { code });
    return 7;
  };
  return new Bpf({ bpf, addressOf: () => 0n }).load("wrapper", Buffer.alloc(16));
}

test("a load that a signal interrupts is tried again", () => {
  expect(loadAfter("EAGAIN", "EAGAIN")).toBe(7);
});

test("any other failure is thrown at once, and endless signals do not hang the plugin", () => {
  expect(() => loadAfter("EPERM")).toThrow("bpf: EPERM");
  expect(() => loadAfter(...Array(1000).fill("EAGAIN"))).toThrow("bpf: EAGAIN");
});
