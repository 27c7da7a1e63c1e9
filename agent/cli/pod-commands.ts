import { type Command, InvalidArgumentError, Option } from "commander";
import { isDnsSubdomain } from "../labels/syntax.ts";
import type { Host } from "./host.ts";
import { outputOption, withClusterOptions, withExamples } from "./options.ts";

/** Declares pin, why and follow. Their code loads only when one is run. */
export function addPodCommands(program: Command, host: Host): void {
  const pin = program
    .command("pin")
    .description("add node affinity for a device to a manifest")
    .argument("<label>", "a name (zigbee), an ID (0403:6001, pci:10de:2204), or a full key (KEY or KEY=VALUE)")
    .argument("[pod]", "in place of -f: a pod in the cluster, to learn which owner to pin")
    .option("-f, --filename <file>", "the YAML or JSON manifest, or - for standard input", collect)
    .option("-i, --in-place", "edit the file, and print nothing")
    .option("--preferred", "prefer nodes with the device, but run without it")
    .addOption(new Option("--weight <1-100>", "the preference's weight (default: 100)").argParser(upTo(100)))
    .addOption(new Option("--at-least <n>", "need this many of the device on one node").argParser(upTo(1_000_000)))
    .option("--separate", "also keep the replicas on different nodes")
    .option("-l, --selector <key=value,...>", "for --separate: the pods' labels, where the file does not give them")
    .option("--path <path>", "where affinity belongs in a custom resource or Helm values; . is the top")
    .option("--name <name>", "pin only this workload of the file, as NAME or KIND/NAME")
    .addOption(prefixOption())
    .addOption(namespaceOption("the pod's namespace"))
    .action(async (label, pod, options) => (await import("./pin.ts")).pin(label, pod, options, host));
  withExamples(
    withClusterOptions(pin),
    "hwlabel pin zigbee -f deployment.yaml | kubectl apply -f -",
    "hwlabel pin 0403:6001 -i -f deployment.yaml",
    "hwlabel pin coral --at-least 2 --separate -f statefulset.yaml",
    "hwlabel pin gpu-intel --preferred --path controller -i -f values.yaml",
  );

  const why = program
    .command("why")
    .description("say why a pod waits for hardware, or runs without it")
    .argument("<pod>", "NAME or pod/NAME; or a workload such as deployment/NAME, for all its pods")
    .addOption(namespaceOption("the pod's namespace (default: the context's)"))
    .addOption(outputOption())
    .addOption(prefixOption())
    .action(async (pod, options) => (await import("./why.ts")).why(pod, options, host));
  withExamples(withClusterOptions(why), "hwlabel why zigbee2mqtt-0 -n home", "hwlabel why deploy/frigate -o json");

  const follow = program
    .command("follow")
    .description("keep evicting pods whose device has moved to another node")
    .option("--dry-run", "log what would be evicted, and change nothing")
    .option("--delay <duration>", "how long a move must stay right before the eviction", "5s")
    .option("--interval <duration>", "the least time between two evictions", "10s")
    .addOption(namespaceOption("follow only in this namespace (default: all)"))
    .addOption(prefixOption())
    .addOption(
      new Option("--log-level <level>", "how much to log")
        .choices(["debug", "info", "warn", "error"])
        .default("info")
        .env("HWLABEL_LOG_LEVEL"),
    )
    .action(async (options) => (await import("./follow.ts")).follow(options, host));
  withExamples(withClusterOptions(follow), "hwlabel follow --dry-run", "hwlabel follow -n home --interval 1m");
}

function prefixOption(): Option {
  return new Option("--prefix <prefix>", "the agents' label prefix")
    .env("HWLABEL_PREFIX")
    .default("hwlabel")
    .argParser((text) => dnsName(text.replace(/\/$/, "") || "hwlabel", "devices.example.com"));
}

function namespaceOption(description: string): Option {
  return new Option("-n, --namespace <name>", description).argParser((text) => dnsName(text, "default"));
}

function dnsName(text: string, example: string): string {
  if (isDnsSubdomain(text)) return text;
  throw new InvalidArgumentError(`Expected a lower-case DNS name such as ${example}.`);
}

function upTo(most: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= 1 && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Expected a whole number from 1 to ${most}.`);
  };
}

function collect(value: string, earlier: readonly string[] = []): string[] {
  return [...earlier, value];
}
