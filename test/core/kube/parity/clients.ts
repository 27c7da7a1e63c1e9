import { spawn } from "node:child_process";
import { once } from "node:events";
import { dirname } from "node:path";
import { findTool, which } from "../../../support/control-plane/tools.ts";
import { findNode, type NodeVersion } from "../../../support/node-versions.ts";
import { executable } from "../../../support/product.ts";

export type Client = "kubectl" | "this Node" | NodeVersion;

/** What to type at a terminal once it shows `prompt`. */
export interface Typing {
  prompt: string;
  line: string;
}

/** Lists the Nodes with kubectl, or with hwlabel on a release of Node. None of this machine's credentials is in reach. */
export async function listNodes(client: Client, env: Record<string, string>, args: string[] = [], typing?: Typing) {
  const command = [...(await commandOf(client)), ...args];
  const [program, ...rest] = typing ? inTerminal(command) : command;
  const child = spawn(program, rest, { env: { PATH: process.env.PATH, ...env } });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name].setEncoding("utf8").on("data", (chunk) => {
      output[name] += chunk;
      if (typing && output[name].endsWith(typing.prompt)) child.stdin.write(`${typing.line}\n`);
    });
  }
  if (!typing) child.stdin.end();
  const [code] = await once(child, "close");
  return { code, ...output };
}

async function commandOf(client: Client) {
  const devices = [executable, "devices", "--output=json"];
  if (client === "this Node") return [process.execPath, ...devices];
  if (client !== "kubectl") return [await findNode(client), ...devices];
  // The one on PATH may be a cloud's wrapper.
  const kubectl = which("kubectl", dirname(await findTool("kube-apiserver"))) ?? (await findTool("kubectl"));
  return [kubectl, "get", "nodes", "--output=name"];
}

/** With util-linux's `script`. */
function inTerminal(command: string[]) {
  return ["script", "--quiet", "--return", "--command", command.map((word) => `'${word}'`).join(" "), "/dev/null"];
}
