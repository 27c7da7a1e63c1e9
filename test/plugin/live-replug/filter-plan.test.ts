import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { compileFilter, decompileFilter } from "../../../agent/plugin/live-replug/device-filter.ts";
import { markersIn, planFilters } from "../../../agent/plugin/live-replug/filter-plan.ts";
import { allowedBy, allows, RECORDED } from "./run-filter.ts";

// Each recorded container was given c188:0.
const rulesOf = (name: string) => decompileFilter(RECORDED[name]);
const after = (rules, numbers: string[]) => planFilters([{ id: 1, rules }], numbers).replace?.rules ?? rules;
const readWrite = (major: number, minor: number) => ({ type: "c" as const, major, minor, access: 6 });

describe.each(Object.keys(RECORDED))("the filter of %s", (name) => {
  test("has one marker, and is left alone while the device keeps its number", () => {
    expect(markersIn(rulesOf(name))).toHaveLength(1);
    expect(planFilters([{ id: 1, rules: rulesOf(name) }], ["c188:0"])).toEqual({ detach: [] });
  });

  test("allows the current numbers and nothing else new, after any series of replugs", () => {
    const fixed = allowedBy(RECORDED[name]).filter((request) => !/^c188:0 [rw]/.test(request));
    const numbers = fc.subarray(["c188:0", "c188:1", "c188:2", "c189:3", "b8:0"]);
    fc.assert(
      fc.property(fc.array(numbers, { minLength: 1 }), (history) => {
        const rules = history.reduce(after, rulesOf(name));
        const own = history.at(-1).flatMap((number) => ["r", "w", "rw"].map((access) => `${number} ${access}`));
        expect(allowedBy(compileFilter(rules)).sort()).toEqual([...fixed, ...own].sort());
        expect(markersIn(rules)).toEqual(markersIn(rulesOf(name)));
        expect(rules).toHaveLength(rulesOf(name).length - 2 + 2 * history.at(-1).length);
      }),
      { seed: 1, numRuns: 30 },
    );
  });
});

test("a number that another device plugin gave the container is not taken back", () => {
  const program = compileFilter(after([...rulesOf("runc 1.3"), readWrite(188, 1)], []));
  expect([allows(program, "c188:0"), allows(program, "c188:1")]).toEqual([false, true]);
});

test("a device that the runtime allows of its own accord stays allowed", () => {
  const tun = [{ ...readWrite(10, 200), access: 7 }, readWrite(2058, 200)];
  expect(allows(compileFilter(after([...rulesOf("runc 1.3"), ...tun], [])), "c10:200")).toBe(true);
});

test("a wildcard is no marker", () => {
  const wildcards = [{ access: 7 }, { type: "c" as const, major: 4095, access: 7 }];
  expect(markersIn([...wildcards, { ...readWrite(4095, 1), type: "b" }])).toEqual([]);
});

describe("with the copy that systemd attaches at a daemon-reload", () => {
  const copy = { id: 2, rules: rulesOf("systemd 252") };
  const runtimes = { id: 1, rules: rulesOf("runc 1.3") };

  test("both stay while the device keeps its number", () => {
    expect(planFilters([runtimes, copy], ["c188:0"])).toEqual({ detach: [] });
  });

  test("one is replaced and the other detached when the number changes", () => {
    expect(planFilters([runtimes, copy], ["c188:1"])).toMatchObject({ replace: { id: 1 }, detach: [2] });
  });

  test("a filter that is already current is kept", () => {
    const current = { id: 3, rules: after(runtimes.rules, ["c188:1"]) };
    expect(planFilters([copy, current], ["c188:1"])).toEqual({ detach: [2] });
  });

  test("a copy that an administrator has narrowed is the one that is kept", () => {
    const narrowed = { id: 2, rules: copy.rules.filter(({ major }) => major !== 5) };
    const { replace, detach } = planFilters([runtimes, narrowed], ["c188:1"]);
    expect([replace.id, detach, allows(compileFilter(replace.rules), "c5:0")]).toEqual([2, [1], false]);
  });

  test("nothing changes if each forbids something that the other allows", () => {
    const without = ({ id, rules }, major: number) => ({ id, rules: rules.filter((rule) => rule.major !== major) });
    expect(planFilters([without(runtimes, 1), without(copy, 5)], ["c188:1"])).toBeUndefined();
  });
});
