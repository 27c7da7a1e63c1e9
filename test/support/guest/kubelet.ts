import { createHash } from "node:crypto";
import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { ControlPlane } from "../control-plane/control-plane.ts";
import { run } from "../control-plane/run.ts";
import { waitFor } from "../wait.ts";
import type { Guest } from "./guest.ts";
import { API_URL, GUEST_IP } from "./network.ts";

export const NODE = "guest";
/** Holds /bin/busybox alone, and sleeps. It is every pod's sandbox, and serves as a workload. */
export const SLEEPER_IMAGE = "localhost/sleeper:1";

const CONTAINERD = `version = 2
disabled_plugins = ${JSON.stringify(["aufs", "btrfs", "devmapper", "zfs"].map((name) => `io.containerd.snapshotter.v1.${name}`))}
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${SLEEPER_IMAGE}"
cni = { bin_dir = "/usr/lib/cni", conf_dir = "/etc/cni/net.d" }
`;

const CNI = {
  cniVersion: "1.0.0",
  name: "pods",
  plugins: [{ type: "ptp", ipam: { type: "host-local", subnet: "10.96.2.0/24", routes: [{ dst: "0.0.0.0/0" }] } }],
};

const KUBELET = {
  apiVersion: "kubelet.config.k8s.io/v1beta1",
  kind: "KubeletConfiguration",
  cgroupDriver: "cgroupfs",
  containerRuntimeEndpoint: "unix:///run/containerd/containerd.sock",
  makeIPTablesUtilChains: false,
  // No image could be pulled again.
  imageGCHighThresholdPercent: 100,
  // A changed ConfigMap reaches a pod at its next sync, by default up to a minute later.
  syncFrequency: "10s",
};

/** Makes the guest the Node NODE, with containerd and runc. Nothing can be pulled, so `images` are archives to load. */
export async function startKubelet(guest: Guest, cluster: ControlPlane, images: string[] = []) {
  const identity = await cluster.clientCertificate(`system:node:${NODE}`, ["system:nodes"], API_URL);
  const kubeconfig = await guest.writeFile("kubelet.kubeconfig", readFileSync(identity.kubeconfig, "utf8"));
  await guest.exec(`
    mkdir -p /etc/cni/net.d
    cp ${await guest.writeFile("pods.conflist", JSON.stringify(CNI))} /etc/cni/net.d/
    containerd --config ${await guest.writeFile("containerd.toml", CONTAINERD)} >/var/log/containerd.log 2>&1 &
    until [ -S /run/containerd/containerd.sock ]; do kill -0 $! || { cat /var/log/containerd.log; exit 1; }; sleep 0.3; done`);
  for (const archive of [await buildSleeper(guest), ...images]) await importImage(guest, archive);
  const config = await guest.writeFile("kubelet.json", JSON.stringify(KUBELET));
  await guest.exec(
    `kubelet --config ${config} --kubeconfig ${kubeconfig} --node-ip ${GUEST_IP} >/var/log/kubelet.log 2>&1 &`,
  );
  const ready = () => cluster.kubectl(["wait", "--for=condition=Ready", `node/${NODE}`, "--timeout=10s"]);
  await waitFor("the kubelet to register", () => cluster.node(NODE), 300_000)
    .then(() => waitFor("the Node to be Ready", ready, 300_000))
    .catch(async (error) => {
      throw new Error(`${error.message}:\n${await guest.exec("tail -n 30 /var/log/kubelet.log")}`);
    });
  // The node-lifecycle controller would lift the not-ready taint, but also set it whenever the emulation stalls.
  await cluster.request("PATCH", `/api/v1/nodes/${NODE}`, { spec: { taints: null } });
}

async function importImage(guest: Guest, archive: string) {
  cpSync(archive, join(guest.share, "image.tar"));
  await guest.exec("ctr --namespace k8s.io images import /share/image.tar", 600_000);
}

/** What the containers of a namespace have printed. The API server has no route to the kubelet for `kubectl logs`. */
export function podLogs(guest: Guest, namespace: string) {
  return guest.exec(`cat /var/log/pods/${namespace}_*/*/*.log 2>/dev/null || true`);
}

async function buildSleeper(guest: Guest) {
  const cwd = join(guest.share, "sleeper");
  mkdirSync(join(cwd, "bin"), { recursive: true });
  cpSync(guest.disk.busybox, join(cwd, "bin/busybox"));
  await run("tar", ["-cf", "layer.tar", "--owner=0", "--group=0", "--mode=a+rX", "bin"], { cwd });
  const layer = createHash("sha256").update(readFileSync(join(cwd, "layer.tar")));
  const config = {
    os: "linux",
    architecture: "amd64",
    config: { Entrypoint: ["/bin/busybox", "sleep", "2147483647"], User: "65535:65535" },
    rootfs: { type: "layers", diff_ids: [`sha256:${layer.digest("hex")}`] },
  };
  const manifest = [{ Config: "config.json", RepoTags: [SLEEPER_IMAGE], Layers: ["layer.tar"] }];
  writeFileSync(join(cwd, "config.json"), JSON.stringify(config));
  writeFileSync(join(cwd, "manifest.json"), JSON.stringify(manifest));
  await run("tar", ["-cf", "sleeper.tar", "manifest.json", "config.json", "layer.tar"], { cwd });
  return join(cwd, "sleeper.tar");
}
