import { type Command, Option } from "commander";

export function withClusterOptions(command: Command): Command {
  return command
    .addOption(
      new Option(
        "--kubeconfig <file>",
        "kubeconfig to use (default: KUBECONFIG, ~/.kube/config, the pod's ServiceAccount)",
      ).env("HWLABEL_KUBECONFIG"),
    )
    .addOption(new Option("--context <name>", "kubeconfig context to use").env("HWLABEL_CONTEXT"));
}

export function outputOption(): Option {
  return new Option("-o, --output <format>", "how to print the result")
    .choices(["table", "json", "yaml"])
    .default("table");
}

export function withExamples(command: Command, ...examples: string[]): Command {
  return command.addHelpText("after", `\nExamples:\n${examples.map((example) => `  ${example}`).join("\n")}`);
}
