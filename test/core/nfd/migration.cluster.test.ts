import { expect, test } from "vitest";
import { stringify } from "yaml";
import { createMachine, useControlPlane } from "../../support/agent.ts";
import { scratchFile } from "../../support/scratch.ts";
import { waitFor } from "../../support/wait.ts";
import { rule, ruleObject, term } from "./rules.ts";

const cluster = useControlPlane();

test("taking NFD's list off a Node hands its labels over with no write to them, and they then follow the device", async () => {
  const listing = "nfd.node.kubernetes.io/feature-labels";
  const names = ["meter", "usb-ff_0403_6001.present", "cpu-model.id"];
  const [meter, builtin, cpu] = names.map((name) => `feature.node.kubernetes.io/${name}`);
  const machine = await createMachine(cluster, { [meter]: "true", [builtin]: "true", [cpu]: "1" });
  await machine.edit({ annotations: { [listing]: names.join(",") } });
  const rules = stringify(ruleObject("home", [rule("meter", term("usb.device", { vendor: "0403" }))]));
  const agent = machine.start(["--formats=nfd", "--removal-grace=0", "--nfd-rules", scratchFile("rules.yaml", rules)]);
  const owned = async () => JSON.parse((await machine.annotations())["hwlabel/owned"]).labels;
  await agent.ready();
  expect(await owned()).toEqual([]);

  await cluster.kubectl(["annotate", "nodes", "--all", `${listing}-`]);
  await waitFor("the labels to be adopted", async () => (await owned()).length > 0);
  expect(await owned()).toEqual([meter, builtin]);
  expect((await machine.writes()).flatMap(({ body }) => Object.keys(body.metadata.labels ?? {}))).toEqual([]);

  machine.sysfs.unplugUsb("1-1");
  await machine.hasLabels({ [cpu]: "1" });
});
