import { converted, count, listOf, optional, record, type Schema, withSchema } from "./schema.ts";
import { mistake, type Placed, placedAt } from "./value.ts";
import { LABELS, NAME, orItsName } from "./words.ts";

/** How many devices of a name some Nodes should have. A name may have several, for different Nodes. */
export interface Expectation {
  readonly name: string;
  readonly atLeast: number;
  /** The labels that a Node must all have; empty for every Node. */
  readonly nodes: ReadonlyMap<string, string>;
}

export const MAX_EXPECTATIONS = 1000;
const MAX_EXPECTED = 10_000;
export const MAX_EXPECTED_NAME = 63 - ".missing".length;

const SHORT_NAME = converted(withSchema(NAME, { maxLength: MAX_EXPECTED_NAME }), (name, value) => {
  if (name.length <= MAX_EXPECTED_NAME) return name;
  throw mistake(
    value,
    `the label NAME.missing has room for a name of ${MAX_EXPECTED_NAME} characters; shorten the name`,
  );
});

const EXPECTATION = converted(
  orItsName(
    record(
      "a name, or a map with a name",
      {
        name: SHORT_NAME,
        atLeast: optional(count(MAX_EXPECTED), "How many each of those Nodes should have."),
        nodes: optional(LABELS, "Only on the Nodes that have all these labels."),
      },
      { name: "an expectation needs a name" },
    ),
    SHORT_NAME,
  ),
  ({ name, atLeast = 1, nodes = new Map() }, value) => placedAt<Expectation>({ name, atLeast, nodes }, value),
);

export const EXPECTATIONS: Schema<Placed<Expectation>[]> = listOf(EXPECTATION, { most: MAX_EXPECTATIONS });
