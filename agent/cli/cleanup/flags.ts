import { type Command, Option } from "commander";
import type { Host } from "../host.ts";
import { withClusterOptions, withExamples } from "../options.ts";

export function addCleanup(program: Command, host: Host): void {
  const cleanup = program.command("cleanup").description("remove the labels and annotations that the agent wrote");
  cleanup
    .addOption(new Option("--node <name>", "from this Node").conflicts("all"))
    .option("--all", "from every Node")
    .option("--dry-run", "show what would go and write nothing");
  withExamples(withClusterOptions(cleanup), "hwlabel cleanup --all --dry-run", "hwlabel cleanup --node worker-1");
  cleanup.action(async (flags) => (await import("./command.ts")).cleanup(flags, host));
}
