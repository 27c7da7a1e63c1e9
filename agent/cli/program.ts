import { Command, CommanderError } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { messageOf, UsageError } from "../text/errors.ts";
import type { Host } from "./host.ts";
import { addPodCommands } from "./pod-commands.ts";

export async function runCli(args: readonly string[], host: Host): Promise<number> {
  const program = new Command("hwlabel").version(manifest.version).exitOverride();
  addPodCommands(program, host);
  try {
    await program.parseAsync(args, { from: "user" });
    return 0;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
    host.tell(`hwlabel: ${messageOf(error)}`);
    return error instanceof UsageError ? 2 : 1;
  }
}
