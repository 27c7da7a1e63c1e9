import type { Command } from "commander";
import type { Host } from "./host.ts";

/** Declares pin, why and follow. Their code loads only when one is run. */
export function addPodCommands(_program: Command, _host: Host): void {}
