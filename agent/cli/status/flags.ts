import type { Command } from "commander";
import type { Host } from "../host.ts";
import { outputOption, prefixOption, withClusterOptions, withExamples } from "../options.ts";

export function addStatus(program: Command, host: Host): void {
  const status = program
    .command("status")
    .description("say whether all is well, and list each problem with its remedy; exits 1 on a problem")
    .option("--node <name>", "only this node")
    .option("-l, --selector <labels>", "only Nodes with these labels, such as site-type=shop")
    .addOption(outputOption())
    .addOption(prefixOption())
    .action(async (flags) => (await import("./command.ts")).status(flags, host));
  withExamples(withClusterOptions(status), "hwlabel status", "hwlabel status -l site-type=shop -o json");
}
