import { expect, test } from "vitest";
import type { Config } from "../../agent/core/config/config.ts";
import { catalogNames } from "../../agent/core/config/lists.ts";
import { GOOD, MISTAKES, MISTAKES_ACROSS_FIELDS } from "../core/config/table.ts";
import { objectsIn, renderChart } from "../manifests/helm.ts";
import { configFrom } from "../support/devices.ts";

const refusalOf = (values: string) =>
  renderChart(values).then(
    () => expect.unreachable("Helm accepted the values"),
    (failure) => failure.stderr,
  );

const meaningOf = ({ settings, labelling, offers, expectations }: Config) => ({
  settings: { ...settings, usbSource: undefined },
  rules: labelling.rules.rules.map(({ origin, ...rule }) => rule),
  ...{ exclude: labelling.exclude, offers, expectations },
});

test.each([...GOOD, `offer: [${catalogNames()}]`, "pciClasses: ''"])(
  "Helm hands on $0, and it means the same to the agent",
  async (values) => {
    const { data } = objectsIn(await renderChart(values)).find(({ kind }) => kind === "ConfigMap");
    expect(meaningOf(await configFrom(data["config.yaml"]))).toEqual(meaningOf(await configFrom(values)));
  },
);

test.each(MISTAKES)("Helm refuses $0, at $1", async (values, field) => {
  expect(await refusalOf(values)).toContain(`at '/${field.replace(/[.[]/g, "/").replaceAll("]", "")}`);
});

test.each(MISTAKES_ACROSS_FIELDS)("Helm refuses $0 in the agent's words", async (values, message) => {
  expect(await refusalOf(values)).toContain(message);
});

test.each([
  ["expect: [{name: ups, nodes: {rack: 010}}]", "expect[0].nodes.rack"],
  ["rules: [{name: '1', match: {port: 1-1}}]\noffer: [1]", "offer[0].name"],
  ["rules: [{name: a, match: {port: 1-1}, labels: {shares: 1.10}}]", "rules[0].labels.shares"],
])("Helm says to quote what it has made a number of in $0", async (values, field) => {
  expect(await refusalOf(values)).toContain(`${field}: Helm read this as the number`);
});
