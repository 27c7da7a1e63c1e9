import { once } from "node:events";
import { readFileSync } from "node:fs";
import { hostname } from "node:os";
import { dirname, join } from "node:path";
import { Command } from "commander";
import { bundle } from "../../scripts/esbuild.ts";
import { showProgress } from "./control-plane/cache.ts";
import { type ControlPlane, startControlPlane } from "./control-plane/control-plane.ts";
import { startDaemon } from "./control-plane/daemon.ts";
import { distDir, executable } from "./product.ts";

const command = new Command("npm run demo --")
  .description("Labels a Node for this machine on a throw-away control plane, which listens only on loopback.")
  .option("--keep", "stay up until Ctrl-C, to try things by hand")
  .argument("[flags...]", "further flags for hwlabel run, such as --serials")
  .allowUnknownOption()
  .parse();

// Without the two dashes, npm takes the flag for its own and hands it on as a variable.
const keep = command.opts().keep || process.env.npm_config_keep;

await demo().catch((error) => {
  console.error(`demo: ${error.message}`);
  process.exitCode = 1;
});

async function demo() {
  if (!process.env.TEST_DIST) await bundle(distDir);
  showProgress("Starting etcd and kube-apiserver on loopback");
  const cluster = await startControlPlane();
  const name = nodeName();
  const log = join(cluster.dir, "hwlabel.log");
  try {
    await cluster.createNode(name);
    const { kubeconfig } = await cluster.serviceAccount("hwlabel");
    showProgress(`Running the agent for the Node ${name}`);
    const flags = ["--kubeconfig", kubeconfig, "--node-name", name, ...command.args];
    const agent = startDaemon(process.execPath, [executable, "run", ...flags], log);
    try {
      await agent.ready(() => readFileSync(log, "utf8").includes("labels are up to date"), 60_000);
      await showNode(cluster, name);
      if (keep) await stayUp(cluster, log);
      else console.log("\nTo keep it up and plug something in: npm run demo -- --keep");
    } finally {
      await agent.stop("SIGTERM");
    }
  } finally {
    await cluster.stop();
    showProgress("Stopped everything");
  }
}

function nodeName() {
  const name = hostname().toLowerCase().split(".")[0];
  return /^[a-z0-9]([a-z0-9-]{0,50}[a-z0-9])?$/.test(name) ? name : "this-machine";
}

async function showNode(cluster: ControlPlane, name: string) {
  console.log(`\n$ kubectl get nodes --show-labels\n${await cluster.kubectl(["get", "nodes", "--show-labels"])}`);
  const labels = Object.entries(await cluster.labels(name)).map(([key, value]) => `  ${key}=${value}`);
  const none = "  No device here gets a label, as is usual in a container or a small virtual machine.";
  console.log(labels.join("\n") || none);
}

async function stayUp(cluster: ControlPlane, log: string) {
  const interrupted = new AbortController();
  // Not `once`: npm and tsx each pass a Ctrl-C on, and a second one must not cut the clean-up short.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => interrupted.abort());
  console.log(`
Up until Ctrl-C. Plug something in, and in another terminal:

  export KUBECONFIG=${cluster.kubeconfig} PATH="${dirname(cluster.kubectlPath)}:$PATH"
  kubectl get nodes --show-labels --watch
  node ${executable} devices
  tail -f ${log}
`);
  await once(interrupted.signal, "abort");
}
