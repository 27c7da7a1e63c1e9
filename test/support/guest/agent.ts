import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { ControlPlane } from "../control-plane/control-plane.ts";
import { run } from "../control-plane/run.ts";
import { distDir } from "../product.ts";
import type { Guest } from "./guest.ts";
import { API_URL } from "./network.ts";
import { startSandboxed } from "./sandbox.ts";

const NATIVE_PACKAGES = ["koffi", "@koromix/koffi-linux-x64", "usb", "node-gyp-build"];

// Most of the usb package, and of no use on this machine.
const UNUSED = /\/usb\/(libusb|src|prebuilds\/(?!linux-x64).+)$/;

/** Copies the built product and its native modules into the folder `app`. */
export function copyProduct(app: string, dist = distDir) {
  cpSync(dist, join(app, "dist"), { recursive: true });
  for (const name of NATIVE_PACKAGES) {
    cpSync(join(import.meta.dirname, "../../../node_modules", name), join(app, "node_modules", name), {
      recursive: true,
      filter: (path) => !UNUSED.test(path),
    });
  }
}

/** Installs the built product at /app in the guest. */
export async function installProduct(guest: Guest) {
  copyProduct(join(guest.share, "app"));
  // One archive, as the shared folder is slow with many files.
  await run("tar", ["-cf", "app.tar", "--mode=a+rX", "app"], { cwd: guest.share });
  await guest.exec("tar -xf /share/app.tar -C /");
}

interface AgentOptions {
  flags?: string[];
  userNamespace?: boolean;
}

export type GuestAgent = Awaited<ReturnType<typeof startAgent>>;

/** Registers the Node `name`, and runs `hwlabel run` for it in a sandbox until its start-up is over. */
export async function startAgent(guest: Guest, cluster: ControlPlane, name: string, options: AgentOptions = {}) {
  await cluster.createNode(name);
  const account = await cluster.serviceAccount(name, undefined, API_URL);
  const kubeconfig = await guest.writeFile(`${name}.kubeconfig`, readFileSync(account.kubeconfig, "utf8"));
  const flags = ["--kubeconfig", kubeconfig, "--node-name", name, "--listen", ":8080", ...(options.flags ?? [])];
  const sandbox = await startSandboxed(guest, ["/app/dist/hwlabel.js", "run", ...flags], options);
  await sandbox.waitForOutput("labels are up to date");
  await sandbox.waitForOutput("listening for kernel events");
  await sandbox.untilIdle();

  return {
    ...sandbox,
    name,
    labels: () => cluster.labels(name),
    node: () => cluster.node(name),
    patches: async () => (await cluster.audit(account.user)).filter(({ write, verb }) => write && verb === "patch"),

    /** The sum of a metric's series. */
    async metric(metric: string) {
      const page = await guest.exec(`wget -qO- http://${sandbox.address}:8080/metrics`);
      const series = [...page.matchAll(new RegExp(`^${metric}(?:\\{.*\\})? (\\S+)$`, "gm"))];
      if (series.length === 0) throw new Error(`no ${metric} in:\n${page}`);
      return series.reduce((sum, [, value]) => sum + Number(value), 0);
    },
  };
}
