import type { Command } from "commander";
import type { Host } from "../host.ts";
import { namespaceOption, outputOption, prefixOption, withClusterOptions, withExamples } from "../options.ts";

export function addWhy(program: Command, host: Host): void {
  const why = program
    .command("why")
    .description("say why a pod waits for hardware, or runs without it")
    .argument("<pod>", "NAME or pod/NAME; or a workload such as deployment/NAME, for all its pods")
    .addOption(namespaceOption("the pod's namespace (default: the context's)"))
    .addOption(outputOption())
    .addOption(prefixOption())
    .action(async (pod, options) => (await import("./command.ts")).why(pod, options, host));
  withExamples(withClusterOptions(why), "hwlabel why zigbee2mqtt-0 -n home", "hwlabel why deploy/frigate -o json");
}
