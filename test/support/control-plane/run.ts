import { execFile } from "node:child_process";
import { basename } from "node:path";

interface RunOptions {
  stdin?: string;
  cwd?: string;
  env?: NodeJS.ProcessEnv;
}

/** Resolves with a program's standard output, or rejects with what it printed. */
export function run(command: string, args: string[], { stdin, ...options }: RunOptions = {}) {
  return new Promise<string>((resolve, reject) => {
    const child = execFile(command, args, { ...options, maxBuffer: 2 ** 28 }, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      const said = stderr.trim() || stdout.trim() || error.message;
      reject(Object.assign(new Error(`${basename(command)} ${args.join(" ")}: ${said}`), { stdout, stderr }));
    });
    child.stdin?.on("error", () => {}).end(stdin);
  });
}
