import fc from "fast-check";
import { expect, test } from "vitest";
import { structured, structuredLists } from "../../../agent/cli/printing/structured.ts";

test.each(["json", "yaml"])("lists printed an item at a time are the same %s as when printed whole", (format) => {
  const item = fc.record({ text: fc.string({ unit: "binary" }), more: fc.array(fc.oneof(fc.string(), fc.nat())) });
  fc.assert(
    fc.property(fc.array(item), fc.array(fc.string({ unit: "binary" })), (first, second) => {
      expect([...structuredLists({ first, second }, format)].join("")).toBe(structured({ first, second }, format));
    }),
    { seed: 3, numRuns: 100 },
  );
});
