import { type Command, InvalidArgumentError, Option } from "commander";
import type { Host } from "../host.ts";
import { namespaceOption, prefixOption, withClusterOptions, withExamples } from "../options.ts";

export function addPin(program: Command, host: Host): void {
  const pin = program
    .command("pin")
    .description("tie a workload to a device in its manifest, by node affinity or a request")
    .argument("<label>", "a name (zigbee), an ID (0403:6001, pci:10de:2204), or a full key (KEY or KEY=VALUE)")
    .argument("[pod]", "in place of -f: a pod in the cluster, to learn which owner to pin")
    .option("-f, --filename <file>", "the manifest, HelmRelease or values file, or - for standard input", collect)
    .option("-i, --in-place", "edit the file, and print nothing")
    .addOption(
      new Option("--request", "hand the device over: add a resource limit in place of affinity").conflicts([
        "preferred",
        "weight",
      ]),
    )
    .option("--container <name>", "for --request: the container that gets the device, if there are several")
    .option("--preferred", "prefer nodes with the device, but run without it")
    .addOption(new Option("--weight <1-100>", "the preference's weight (default: 100)").argParser(upTo(100)))
    .addOption(new Option("--at-least <n>", "need this many of the device on one node").argParser(upTo(1_000_000)))
    .option("--separate", "also keep the replicas on different nodes")
    .option("-l, --selector <key=value,...>", "for --separate: the pods' labels, where the file does not give them")
    .addOption(
      new Option("--controller <name>", "the app-template controller to pin, if there are several").conflicts("path"),
    )
    .option("--path <path>", "where the edit belongs in a custom resource or other Helm values; . is the top")
    .option("--name <name>", "pin only this workload of the file, as NAME or KIND/NAME")
    .addOption(prefixOption())
    .addOption(namespaceOption("the pod's namespace"))
    .action(async (label, pod, options) => (await import("./command.ts")).pin(label, pod, options, host));
  withExamples(
    withClusterOptions(pin),
    "hwlabel pin zigbee -f deployment.yaml | kubectl apply -f -",
    "hwlabel pin 0403:6001 -i -f deployment.yaml",
    "hwlabel pin --request zigbee -i -f helmrelease.yaml",
    "hwlabel pin coral --at-least 2 --separate -f statefulset.yaml",
    "hwlabel pin gpu-intel --preferred --path controller -i -f values.yaml",
  );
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
