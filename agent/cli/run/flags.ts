import type { Command } from "commander";
import { RUN_SETTINGS, SCAN_SETTINGS } from "../../core/config/settings.ts";
import type { Host } from "../host.ts";
import { withClusterOptions, withExamples, withSettings } from "../options.ts";

export function addRun(program: Command, host: Host): void {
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
  run.action(async (flags) => (await import("./command.ts")).run(flags, host));
}
