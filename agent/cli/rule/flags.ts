import type { Command } from "commander";
import { SCAN_SETTINGS } from "../../core/config/settings.ts";
import type { Host } from "../host.ts";
import { withClusterOptions, withExamples, withSettings } from "../options.ts";

export function addRule(program: Command, host: Host): void {
  const rule = program.command("rule").description("print a rule for a device that is present");
  rule
    .argument("<name>", "the name that the rule gives")
    .argument("<device>", "its ID, port, serial, device file, or part of its strings")
    .option("--node <name>", "look at this Node's devices instead of this machine's")
    .option("--object", "print a DeviceRule for kubectl apply, not a part of the config")
    .option("--offer", "also offer the device to pods; with --object, add its DeviceClass");
  const { sysfsRoot, usbSource, prefix } = SCAN_SETTINGS;
  withClusterOptions(withSettings(rule, { sysfsRoot, usbSource, prefix }));
  withExamples(
    rule,
    "hwlabel rule meter /dev/ttyUSB0 > hwlabel.yaml",
    "hwlabel rule radio --node worker-1 10c4:ea60",
    "hwlabel rule scanner 05e0:1200 --object --offer | kubectl apply -f -",
  );
  rule.action(async (name, device, flags) => (await import("./command.ts")).rule(name, device, flags, host));
}
