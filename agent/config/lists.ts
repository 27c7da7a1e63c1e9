import { EXPECTATIONS } from "./expect.ts";
import { OFFERS } from "./offer.ts";
import { EXCLUDE, RULES } from "./rules.ts";
import { withSchema } from "./schema.ts";

/** The fields of the file, and values of the chart, that no flag could hold. */
export const CONFIG_LISTS = {
  rules: withSchema(RULES, { description: "Names for devices. Each gives the labels NAME and NAME.count." }),
  exclude: withSchema(EXCLUDE, { description: "Devices that get no labels of any kind." }),
  offer: withSchema(OFFERS, { description: "The names whose devices pods may ask for." }),
  expect: withSchema(EXPECTATIONS, { description: "Which Nodes should have how many of a name." }),
};
