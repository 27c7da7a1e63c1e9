import fc from "fast-check";
import { loadAll } from "js-yaml";
import { expect, test } from "vitest";
import { HAS_ZIGBEE, pin, request, requiring } from "../pinning.ts";
import { ON_ARM, releases } from "../targets/releases.ts";
import { isSubsequence } from "./layouts.ts";

/** By another parser, which refuses a key that stands twice; as plain data, with nothing shared. */
const read = (text: string) => JSON.parse(JSON.stringify(loadAll(text)));

test("in any layout of a release, a pin or a request makes the intended change and no other", () => {
  const seen = { aliasKey: 0, mergeKey: 0, writtenOut: 0, allLinesKept: 0 };
  const choices = fc.record({
    controller: fc.constantFrom("radio", "other"),
    container: fc.constantFrom(undefined, "radio", "side"),
  });
  const property = fc.property(releases, choices, ({ text, layout }, choice) => {
    const expected = read(text);
    const controller = expected.at(-1).spec.values.controllers[choice.controller];
    if (choice.container) {
      const container = controller.containers[choice.container];
      container.resources = { ...container.resources, limits: { ...container.resources?.limits, "hwlabel/zigbee": 1 } };
    } else {
      controller.pod = {
        ...controller.pod,
        affinity: requiring(...(controller.pod?.affinity ? [ON_ARM] : []), HAS_ZIGBEE),
      };
    }

    const edit = choice.container ? request : pin;
    const after = edit(text, choice);
    expect(read(after.text)).toEqual(expected);
    expect(edit(after.text, choice).text).toBe(after.text);
    expect(after.text.match(/# .*/g)).toEqual(text.match(/# .*/g));

    const writtenOut = after.notes.flatMap((note) => /:(\d+): \*\w+ is written out/.exec(note)?.[1] ?? []).map(Number);
    if (layout.form === "block") {
      const lines = text
        .split(/\r?\n/)
        .filter((line, index) => !/null|\{\}/.test(line) && !writtenOut.includes(index + 1));
      expect(isSubsequence(lines, after.text.split(/\r?\n/))).toBe(true);
      seen.allLinesKept += Number(writtenOut.length === 0);
    }
    seen.aliasKey += Number(text.includes("*app :"));
    seen.mergeKey += Number(text.includes("<<:"));
    seen.writtenOut += Number(writtenOut.length > 0);
  });
  fc.assert(property, { seed: 12, numRuns: 200 });
  expect(Math.min(...Object.values(seen))).toBeGreaterThan(15);
});
