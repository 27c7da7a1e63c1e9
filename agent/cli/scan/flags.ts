import { type Command, Option } from "commander";
import { SCAN_SETTINGS } from "../../core/config/settings.ts";
import type { Host } from "../host.ts";
import { outputOption, withExamples, withSettings } from "../options.ts";

export function addScan(program: Command, host: Host): void {
  const scan = program.command("scan").description("show this machine's devices and the labels that they give");
  scan.addOption(outputOption()).option("--explain", "say what each rule matched, or what came nearest");
  scan.addOption(new Option("--values <file>", "in place of --config: a values file of the chart").conflicts("config"));
  withExamples(
    withSettings(scan, SCAN_SETTINGS),
    "hwlabel scan",
    "hwlabel scan --config hwlabel.yaml --explain",
    "hwlabel scan --config device-rules.yaml --explain",
    "hwlabel scan --values values.yaml",
    "hwlabel scan --serials -o json",
  );
  scan.action(async (flags) => (await import("./command.ts")).scan(flags, host));
}
