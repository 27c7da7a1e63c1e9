import fc from "fast-check";
import { expect, test } from "vitest";
import { Document, visit } from "yaml";
import { readingWarnings } from "../../../agent/core/config/document.ts";
import { readDocuments } from "../../../agent/core/text/yaml-tree.ts";

/** The trees with their lines, or that the text is refused. */
function reading(text: string, lexemesPerBatch: number) {
  try {
    return readDocuments({ name: "a.yaml", text }, { lexemesPerBatch });
  } catch (error) {
    expect(error.message).toMatch(/^a\.yaml:\d+: /);
    return "refused";
  }
}

const WORD = fc.constantFrom("a", "b", "c", "usb", "0200", "x y", "two\nlines\n", "", "#", "<<");
const { value: VALUE } = fc.letrec((self) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    fc.option(WORD),
    fc.array(self("value"), { maxLength: 6 }),
    fc.dictionary(WORD, self("value"), { maxKeys: 6 }),
  ),
}));

/** Block and flow styles, comments, blank lines, anchors and aliases. */
const TEXT = fc
  .tuple(fc.array(VALUE, { minLength: 1, maxLength: 2 }), fc.infiniteStream(fc.nat(11)), fc.boolean())
  .map(([values, dice, indentSeq]) => {
    const documents = values.map((value) => {
      const document = new Document({ first: value, again: value, last: [value, "a"] });
      visit(document, {
        Value(_, node) {
          const roll = dice.next().value;
          if (roll < 3) node.flow = true;
          if (roll === 3) node.comment = " after";
          if (roll === 4) node.commentBefore = " before";
          if (roll === 5) node.spaceBefore = true;
        },
      });
      return document.toString({ indentSeq });
    });
    return documents.join("---\n");
  });

const SLIP = fc.tuple(
  fc.nat(),
  fc.nat(2),
  fc.constantFrom("", " ", "\n", ",", ":", "- ", "]", "}", "? ", "&s ", "*s "),
);
const WITH_SLIPS = fc.tuple(TEXT, fc.array(SLIP, { minLength: 1, maxLength: 2 })).map(([text, slips]) =>
  slips.reduce((before, [place, lost, typed]) => {
    const at = place % before.length;
    return before.slice(0, at) + typed + before.slice(at + lost);
  }, text),
);

test.each([
  ["any layout", TEXT],
  ["a layout with slips of the finger", WITH_SLIPS],
])("%s reads the same in batches of any size as it does whole", (_, texts) => {
  let read = 0;
  fc.assert(
    fc.property(texts, fc.integer({ min: 1, max: 20 }), (text, size) => {
      const whole = reading(text, Number.POSITIVE_INFINITY);
      if (whole !== "refused") read++;
      expect(reading(text, size)).toEqual(whole);
    }),
    { seed: 1, numRuns: Number(process.env.MODEL_RUNS ?? 400) },
  );
  expect(read).toBeGreaterThan(50);
});

test("a mistake deep in a long list is reported at its own line", () => {
  const lines = Array.from({ length: 3000 }, (_, n) => `  - {name: r${n}, match: {port: ${n}}}`);
  lines[2000] = "  - {name: a, name: b}";
  expect(() => readDocuments({ name: "a.yaml", text: `rules:\n${lines.join("\n")}\n` })).toThrow(
    /^a.yaml:2002: "name" is set twice/,
  );
});

test("an alias as a key means the anchor above it, in batches too, though its value names another", () => {
  const text = "name: &app radio\n*app:\n  a: &app other\n  b: 1\n  c: 2\n  d: 3\n";
  for (const size of [1, Number.POSITIVE_INFINITY]) {
    expect([...reading(text, size)[0].fields.keys()]).toEqual(["name", "radio"]);
  }
});

test("a config is told when a merge key replaces a key above it", () => {
  const warningsOf = (map: string) => readingWarnings({ name: "a.yaml", text: `a: &a {serial: x}\nb: ${map}\n` });
  expect(warningsOf("{serial: y, <<: *a}")).toEqual([
    'a.yaml:2: << replaces the "serial" above it, as in kubectl; put << first',
  ]);
  expect(warningsOf("{<<: *a, serial: y}")).toEqual([]);
});
