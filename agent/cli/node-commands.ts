import { type Command, Option } from "commander";
import { flagOf, RUN_SETTINGS, SCAN_SETTINGS } from "../config/settings.ts";
import type { Host } from "./host.ts";
import { outputOption, withClusterOptions, withExamples } from "./options.ts";

/** Declares the commands that read this machine or the Nodes. Their code loads only when one is run. */
export function addNodeCommands(program: Command, host: Host): void {
  const scan = program.command("scan").description("show this machine's devices and the labels that they give");
  scan.addOption(outputOption()).option("--explain", "say what each rule matched, or what came nearest");
  withExamples(
    withSettings(scan, SCAN_SETTINGS),
    "hwlabel scan",
    "hwlabel scan --config hwlabel.yaml --explain",
    "hwlabel scan --serials -o json",
  );
  scan.action(async (flags) => (await import("./scan.ts")).scan(flags, host));

  const run = program.command("run").description("keep this machine's Node labelled");
  run
    .option("--once", "make one pass, with no grace, and exit")
    .option("--dry-run", "show each change and write nothing");
  withClusterOptions(withSettings(run, { ...SCAN_SETTINGS, ...RUN_SETTINGS }));
  withExamples(
    run,
    "hwlabel run --node-name worker-1 --once --dry-run",
    "hwlabel run --config hwlabel.yaml --listen :8080",
  );
  run.action(async (flags) => (await import("./run.ts")).run(flags, host));

  const devices = program.command("devices").description("list every device in the cluster, and its node");
  devices
    .argument("[filter]", "a name such as zigbee, an ID such as 0403:6001, or part of a device's strings")
    .option("--node <name>", "only this node")
    .option("--name <name>", "only devices that a rule or the catalog calls this")
    .option("--id <vendor:product>", "only this ID; either half may be *")
    .addOption(outputOption());
  withExamples(
    withClusterOptions(devices),
    "hwlabel devices",
    "hwlabel devices zigbee",
    "hwlabel devices --id '10de:*' -o json",
  );
  devices.action(async (filter, flags) => (await import("./devices.ts")).devices({ ...flags, filter }, host));

  const rule = program.command("rule").description("print a rule for a device that is present");
  rule
    .argument("<name>", "the name that the rule gives")
    .argument("<device>", "its ID, port, serial, device file, or part of its strings")
    .option("--node <name>", "look at this Node's devices instead of this machine's");
  withClusterOptions(withSettings(rule, { sysfsRoot: SCAN_SETTINGS.sysfsRoot, usbSource: SCAN_SETTINGS.usbSource }));
  withExamples(rule, "hwlabel rule meter /dev/ttyUSB0 > hwlabel.yaml", "hwlabel rule radio --node worker-1 10c4:ea60");
  rule.action(async (name, device, flags) => (await import("./rule.ts")).rule(name, device, flags, host));

  const cleanup = program.command("cleanup").description("remove the labels and annotations that the agent wrote");
  cleanup
    .addOption(new Option("--node <name>", "from this Node").conflicts("all"))
    .option("--all", "from every Node")
    .option("--dry-run", "show what would go and write nothing");
  withExamples(withClusterOptions(cleanup), "hwlabel cleanup --all --dry-run", "hwlabel cleanup --node worker-1");
  cleanup.action(async (flags) => (await import("./cleanup.ts")).cleanup(flags, host));
}

/** Commander gets no defaults, so that a flag left out stays undefined and yields to a variable or the file. */
function withSettings(
  command: Command,
  settings: Record<string, { flag: string; help: string; fallback?: string }>,
): Command {
  command.option("--config <file>", "YAML or JSON file of rules and settings");
  for (const [name, { flag, help, fallback }] of Object.entries(settings)) {
    if (flag.includes("<")) {
      command.option(flag, fallback ? `${help} (default: ${fallback})` : help);
      continue;
    }
    for (const form of [flagOf(name), flagOf(name).replace("--", "--no-")])
      command.addOption(new Option(form, help).hideHelp(form !== flag));
  }
  return command;
}
