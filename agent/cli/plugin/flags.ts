import type { Command } from "commander";
import { PLUGIN_SETTINGS, RUN_SETTINGS, SCAN_SETTINGS } from "../../core/config/settings.ts";
import type { Host } from "../host.ts";
import { hideSettings, withClusterOptions, withExamples, withSettings } from "../options.ts";

export function addPlugin(program: Command, host: Host): void {
  const plugin = program.command("plugin").description("hand the devices that the config offers to pods");
  withClusterOptions(withSettings(plugin, { ...PLUGIN_SETTINGS, ...SCAN_SETTINGS, ...RUN_SETTINGS }));
  // These only shape labels. The plugin accepts them so that it can share the agent's config and flags.
  hideSettings(plugin, "serials", "pciClasses", "formats", "nudlPrefix", "nfdRules", "usbSource");
  hideSettings(plugin, "removalGrace", "bootGrace", "events");
  withExamples(
    plugin,
    "hwlabel plugin --config hwlabel.yaml --listen :8080",
    "hwlabel plugin --config hwlabel.yaml --kubelet-dir /var/lib/k0s/kubelet",
  );
  plugin.action(async (flags) => (await import("./command.ts")).plugin(flags, host));
}
