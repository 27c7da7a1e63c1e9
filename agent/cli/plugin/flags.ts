import type { Command } from "commander";
import { PLUGIN_SETTINGS, RUN_SETTINGS, SCAN_SETTINGS } from "../../core/config/settings.ts";
import type { Host } from "../host.ts";
import { withClusterOptions, withExamples, withSettings } from "../options.ts";

export function addPlugin(program: Command, host: Host): void {
  const plugin = program.command("plugin").description("hand the devices that the config offers to pods");
  const { sysfsRoot, prefix, catalog } = SCAN_SETTINGS;
  const { nodeName, pollSchedule, deviceAnnotation, deviceRules, listen, logLevel } = RUN_SETTINGS;
  const shared = {
    sysfsRoot,
    prefix,
    catalog,
    nodeName,
    pollSchedule,
    deviceAnnotation,
    deviceRules,
    listen,
    logLevel,
  };
  withClusterOptions(withSettings(plugin, { ...PLUGIN_SETTINGS, ...shared }));
  withExamples(
    plugin,
    "hwlabel plugin --config hwlabel.yaml --listen :8080",
    "hwlabel plugin --config hwlabel.yaml --kubelet-dir /var/lib/k0s/kubelet",
  );
  plugin.action(async (flags) => (await import("./command.ts")).plugin(flags, host));
}
