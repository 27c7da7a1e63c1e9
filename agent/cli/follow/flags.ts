import type { Command } from "commander";
import type { Host } from "../host.ts";
import { namespaceOption, prefixOption, settingOption, withClusterOptions, withExamples } from "../options.ts";

export function addFollow(program: Command, host: Host): void {
  const follow = program
    .command("follow")
    .description("keep evicting pods whose device has moved or been swapped")
    .option("--dry-run", "log what would be evicted, and change nothing")
    .option("--delay <duration>", "how long a move must stay right before the eviction", "5s")
    .option("--interval <duration>", "the least time between two evictions", "10s")
    .addOption(namespaceOption("follow only in this namespace (default: all)"))
    .addOption(prefixOption())
    .addOption(settingOption("logLevel"))
    .action(async (options) => (await import("./command.ts")).follow(options, host));
  withExamples(withClusterOptions(follow), "hwlabel follow --dry-run", "hwlabel follow -n home --interval 1m");
}
