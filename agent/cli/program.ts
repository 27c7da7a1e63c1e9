import { Command, CommanderError } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { messageOf, UsageError } from "../core/text/errors.ts";
import { printableLines } from "../core/text/printable.ts";
import { addCleanup } from "./cleanup/flags.ts";
import { addDevices } from "./devices/flags.ts";
import { addFollow } from "./follow/flags.ts";
import type { Host } from "./host.ts";
import { readVariables, withExamples } from "./options.ts";
import { addPin } from "./pin/flags.ts";
import { addPlugin } from "./plugin/flags.ts";
import { addRule } from "./rule/flags.ts";
import { addRun } from "./run/flags.ts";
import { addScan } from "./scan/flags.ts";
import { addStatus } from "./status/flags.ts";
import { addWhy } from "./why/flags.ts";

// Each declares its flags, and loads its code only when it is run.
const COMMANDS = [addScan, addRun, addPlugin, addStatus, addDevices, addRule, addCleanup, addPin, addWhy, addFollow];

/** Gives the exit code: 0 done, 1 failed, 2 wrong usage or config. */
export async function runCli(args: readonly string[], host: Host): Promise<number> {
  const program = new Command("hwlabel")
    .description("Labels Kubernetes Nodes with their USB, PCI and other devices.")
    .version(manifest.version)
    .showHelpAfterError("(add --help for usage)")
    .configureOutput({ writeOut: host.print, writeErr: (text) => host.tell(printableLines(text).trimEnd()) })
    .exitOverride();
  withExamples(
    program,
    "hwlabel scan",
    "hwlabel run --once --dry-run",
    "hwlabel status",
    "hwlabel devices zigbee",
    "hwlabel pin zigbee -f deployment.yaml",
  );
  for (const add of COMMANDS) add(program, host);
  readVariables(program, host.env);
  try {
    await program.parseAsync(args, { from: "user" });
    return 0;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
    host.tell(`hwlabel: ${messageOf(error)}`);
    return error instanceof UsageError ? 2 : 1;
  }
}
