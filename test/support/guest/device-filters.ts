import { join } from "node:path";
import { build } from "esbuild";
import { installProduct } from "./agent.ts";
import type { Guest } from "./guest.ts";

/** Gives a function that reads the device filters of a process's container. Each program is in base64. */
export async function installFilterReader(guest: Guest) {
  await installProduct(guest);
  const entryPoints = [join(import.meta.dirname, "files/print-filters.ts")];
  const outfile = join(guest.share, "print-filters.cjs");
  await build({ entryPoints, outfile, bundle: true, platform: "node", external: ["koffi"] });
  await guest.exec("cp /share/print-filters.cjs /app/");
  return async (pid: number): Promise<{ id: number; program: string }[]> =>
    JSON.parse(await guest.exec(`node /app/print-filters.cjs ${pid} | cat`));
}
