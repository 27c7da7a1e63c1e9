import { type Command, Option } from "commander";
import type { Host } from "../host.ts";
import { outputOption, withClusterOptions, withExamples } from "../options.ts";

export function addDevices(program: Command, host: Host): void {
  const devices = program.command("devices").description("list every device in the cluster, and its node");
  devices
    .argument("[filter]", "a name such as zigbee, an ID such as 0403:6001, or whatever else the table shows")
    .option("--node <name>", "only this node")
    .option("-l, --selector <labels>", "only Nodes with these labels, such as site-type=shop")
    .option("--name <name>", "only devices that a rule or the catalog calls this")
    .option("--id <vendor:product>", "only this ID; either half may be *")
    .option("--missing", "list the expected devices that are missing instead")
    .addOption(new Option("--summary", "count each name's devices, Nodes and shortfalls instead").conflicts("missing"))
    .addOption(outputOption());
  withExamples(
    withClusterOptions(devices),
    "hwlabel devices",
    "hwlabel devices zigbee",
    "hwlabel devices --id '10de:*' -o json",
    "hwlabel devices --missing -l site-type=shop",
    "hwlabel devices --summary",
  );
  devices.action(async (filter, flags) => (await import("./command.ts")).devices({ ...flags, filter }, host));
}
