import { type Command, InvalidArgumentError, Option } from "commander";
import { EVERY_SETTING, type FlagsAndEnv, flagOf, valueFromFlagsOrEnv } from "../core/config/flags-and-env.ts";
import { CALL_SETTINGS, fallbackOf, SETTINGS, type Setting } from "../core/config/settings.ts";
import { isDnsSubdomain } from "../core/labels/syntax.ts";

/**
 * Before any command runs, gives each of its flags that is a setting its value: the flag's, the variable's, or the
 * default. Where the command takes a config file, what the file can hold is left to `loadConfig`.
 */
export function readVariables(program: Command, env: FlagsAndEnv["env"]): void {
  program.hook("preAction", (_program, command) => {
    const names = new Set(command.options.map((option) => option.attributeName()));
    for (const name of names) {
      const setting = EVERY_SETTING.get(name);
      if (!setting || (names.has("config") && name in SETTINGS)) continue;
      // A script's `--context "$CONTEXT"` names no context, as with kubectl.
      const flag = command.getOptionValueSource(name) === "cli" ? command.getOptionValue(name) : "";
      const given = valueFromFlagsOrEnv(name, { flags: flag === "" && name !== "config" ? {} : command.opts(), env });
      command.setOptionValue(name, given ? setting.form.read(given) : fallbackOf(setting));
    }
  });
}

/** Commander gets no default, so that a flag left out stays undefined and yields to a variable or the file. */
function optionOf(name: string, { argument, help, fallback }: Setting): Option {
  return new Option(`${flagOf(name)} <${argument}>`, fallback ? `${help} (default: ${fallback})` : help);
}

/** The flag of a setting that takes a value, for a command with no config file. */
export function settingOption(name: keyof typeof SETTINGS): Option {
  return optionOf(name, SETTINGS[name]);
}

export function prefixOption(): Option {
  return settingOption("prefix");
}

export function withSettings(command: Command, settings: Readonly<Record<string, Setting>>): Command {
  for (const [name, setting] of Object.entries<Setting>({ config: CALL_SETTINGS.config, ...settings })) {
    if (setting.argument) {
      command.addOption(optionOf(name, setting));
      continue;
    }
    // The help shows only the form that changes something.
    const isOn = setting.fallback === "true";
    command.addOption(new Option(flagOf(name), setting.help).hideHelp(isOn));
    command.addOption(new Option(flagOf(name).replace("--", "--no-"), `do not ${setting.help}`).hideHelp(!isOn));
  }
  return command;
}

export function withClusterOptions(command: Command): Command {
  return command
    .addOption(optionOf("kubeconfig", CALL_SETTINGS.kubeconfig))
    .addOption(optionOf("context", CALL_SETTINGS.context));
}

export function outputOption(): Option {
  return new Option("-o, --output <format>", "how to print the result")
    .choices(["table", "json", "yaml"])
    .default("table");
}

export function withExamples(command: Command, ...examples: string[]): Command {
  return command.addHelpText("after", `\nExamples:\n${examples.map((example) => `  ${example}`).join("\n")}`);
}

export function namespaceOption(description: string): Option {
  return new Option("-n, --namespace <name>", description).argParser((text) => {
    if (isDnsSubdomain(text)) return text;
    throw new InvalidArgumentError("Expected a lower-case DNS name such as default.");
  });
}
