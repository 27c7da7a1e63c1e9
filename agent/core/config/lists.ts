import { EXPECTATIONS } from "./expect.ts";
import { OFFERS } from "./offer.ts";
import { EXCLUDE, RULES } from "./rules.ts";
import { withSchema } from "./schema.ts";

/** The lists of the config file, which are also values of the chart. They have no flag or variable. */
export const CONFIG_LISTS = {
  rules: withSchema(RULES, { description: "Names for devices. Each gives the labels NAME and NAME.count." }),
  exclude: withSchema(EXCLUDE, { description: "Devices that get no labels of any kind." }),
  offer: withSchema(OFFERS, { description: "The names whose devices pods may ask for." }),
  expect: withSchema(EXPECTATIONS, { description: "Which Nodes should have how many of a name." }),
};
