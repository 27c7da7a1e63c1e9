import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { ControlPlane } from "../control-plane/control-plane.ts";
import { waitFor } from "../wait.ts";
import type { Guest } from "./guest.ts";
import { buildImage } from "./images.ts";
import { API_URL, GUEST_IP } from "./network.ts";
import { OLDER_CRUNS } from "./systemd.ts";

export const NODE = "guest";
/** Holds /bin/busybox alone, and sleeps. It is every pod's sandbox, and serves as a workload. */
export const SLEEPER_IMAGE = "localhost/sleeper:1";

/** The runtime handlers that the systemd guest has beside runc. Each is also a command. */
export const CRUNS = ["crun", ...Object.keys(OLDER_CRUNS)];

const CONTAINERD = `version = 2
disabled_plugins = ${JSON.stringify(["aufs", "btrfs", "devmapper", "zfs"].map((name) => `io.containerd.snapshotter.v1.${name}`))}
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${SLEEPER_IMAGE}"
enable_cdi = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "/etc/cni/net.d" }
`;

const runtimeConfig = (name: string, lendUsr: boolean, systemd: boolean) => `
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.${name}]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "${lendUsr ? "/etc/base-spec.json" : ""}"
options = { BinaryName = "${name}", SystemdCgroup = ${systemd} }
`;

const CNI = {
  cniVersion: "1.0.0",
  name: "pods",
  plugins: [{ type: "ptp", ipam: { type: "host-local", subnet: "10.96.2.0/24", routes: [{ dst: "0.0.0.0/0" }] } }],
};

const KUBELET = {
  apiVersion: "kubelet.config.k8s.io/v1beta1",
  kind: "KubeletConfiguration",
  containerRuntimeEndpoint: "unix:///run/containerd/containerd.sock",
  makeIPTablesUtilChains: false,
  // Without one, a warning at each sync uses up a pod's allowance of Events.
  clusterDNS: ["10.96.0.10"],
  // No image could be pulled again.
  imageGCHighThresholdPercent: 100,
  // A changed ConfigMap reaches a pod at its next sync, by default up to a minute later.
  syncFrequency: "10s",
  featureGates: { KubeletCrashLoopBackOffMax: true },
  crashLoopBackOff: { maxContainerRestartPeriod: "3s" },
};

// As under systemd. In the root cgroup, each of their threads would outweigh all pods together.
const AS_SERVICE = "mkdir -p /sys/fs/cgroup/system; echo $$ >/sys/fs/cgroup/system/cgroup.procs";

// A node's init mounts the BPF file system.
const START_CONTAINERD = `
  grep -q ' /sys/fs/bpf ' /proc/mounts || mount -t bpf bpf /sys/fs/bpf
  ${AS_SERVICE}
  containerd --config /etc/containerd.toml >>/var/log/containerd.log 2>&1 &
  echo $! >/run/containerd.pid
  until [ -S /run/containerd/containerd.sock ]; do kill -0 $! || { cat /var/log/containerd.log; exit 1; }; sleep 0.3; done`;

// By default it measures every cgroup every ten seconds, which takes much of an emulated processor.
const startKubeletWith = (featureGates: string) => `
  ${AS_SERVICE}
  kubelet --config /etc/kubelet.json --kubeconfig /etc/kubelet.kubeconfig --node-ip ${GUEST_IP} \\
    --feature-gates=${featureGates} --housekeeping-interval 5m >>/var/log/kubelet.log 2>&1 &
  echo $! >/run/kubelet.pid
  until wget -qO- http://127.0.0.1:10248/healthz; do kill -0 $! || { tail -n 30 /var/log/kubelet.log; exit 1; }; sleep 1; done`;

/**
 * Makes the guest the Node NODE, with containerd and runc. Nothing can be pulled, so `images` are archives to load.
 * With `lendUsr`, every container has the guest's /usr, so that its image need not hold any program.
 * `systemd` is for a guest booted from `systemdDisk`: it manages the cgroups, and CRUNS are further runtime handlers.
 */
export async function startKubelet(
  guest: Guest,
  cluster: ControlPlane,
  images: string[] = [],
  { lendUsr = false, systemd = false, featureGates = "" } = {},
) {
  const runtimes = systemd ? ["runc", ...CRUNS] : ["runc"];
  const identity = await cluster.clientCertificate(`system:node:${NODE}`, ["system:nodes"], API_URL);
  const files = {
    "kubelet.kubeconfig": readFileSync(identity.kubeconfig, "utf8"),
    "kubelet.json": JSON.stringify({ ...KUBELET, cgroupDriver: systemd ? "systemd" : "cgroupfs" }),
    "containerd.toml": CONTAINERD + runtimes.map((name) => runtimeConfig(name, lendUsr, systemd)).join(""),
    "cni/net.d/pods.conflist": JSON.stringify(CNI),
    ...(lendUsr && { "base-spec.json": await specWithUsr(guest) }),
  };
  await guest.exec("mkdir -p /etc/cni/net.d");
  for (const [name, content] of Object.entries(files)) {
    await guest.exec(`cp ${await guest.writeFile("setting", content)} /etc/${name}`);
  }
  if (systemd) {
    // It comes before the real program in the PATH.
    const wrapper = readFileSync(join(import.meta.dirname, "files/crun-bookworm"), "utf8");
    await guest.exec(`cp ${await guest.writeFile("setting", wrapper)} /usr/sbin/crun-bookworm`);
    await guest.exec("chmod 755 /usr/sbin/crun-bookworm");
  }
  await guest.exec(START_CONTAINERD);
  for (const archive of [await buildSleeper(guest), ...images]) await importImage(guest, archive);
  const start = () => guest.exec(startKubeletWith(featureGates), 300_000);
  await start();
  const ready = () => cluster.kubectl(["wait", "--for=condition=Ready", `node/${NODE}`, "--timeout=10s"]);
  await waitFor("the kubelet to register", () => cluster.node(NODE), 300_000)
    .then(() => waitFor("the Node to be Ready", ready, 300_000))
    .catch(async (error) => {
      throw new Error(`${error.message}:\n${await guest.exec("tail -n 30 /var/log/kubelet.log")}`);
    });
  // The node-lifecycle controller would lift the not-ready taint, but also set it whenever the emulation stalls.
  await cluster.request("PATCH", `/api/v1/nodes/${NODE}`, { spec: { taints: null } });

  const stop = () =>
    guest.exec('pid=$(cat /run/kubelet.pid); kill "$pid"; while [ -e "/proc/$pid/exe" ]; do usleep 100000; done');
  return {
    start,
    stop,
    restart: () => stop().then(start),

    /** Restarts containerd with CDI on or off. Containers run on. */
    setCdi: (isOn: boolean) =>
      guest.exec(`
        sed -i 's/^enable_cdi = .*/enable_cdi = ${isOn}/' /etc/containerd.toml
        pid=$(cat /run/containerd.pid); kill "$pid"; while [ -e "/proc/$pid/exe" ]; do usleep 100000; done
        ${START_CONTAINERD}`),

    /** Reboots the machine. `beforeKubelet` runs once it is up, while no pod is. */
    async reboot(beforeKubelet?: () => Promise<unknown>) {
      await guest.reboot();
      await beforeKubelet?.();
      await guest.exec(START_CONTAINERD);
      await start();
    },
  };
}

async function specWithUsr(guest: Guest) {
  const spec = JSON.parse(await guest.exec("ctr oci spec"));
  spec.mounts.push({ destination: "/usr", type: "bind", source: "/usr", options: ["rbind", "ro"] });
  return JSON.stringify(spec);
}

export async function importImage(guest: Guest, archive: string) {
  cpSync(archive, join(guest.share, "image.tar"));
  await guest.exec("ctr --namespace k8s.io images import /share/image.tar", 600_000);
}

/** What the containers of a namespace have printed. The API server has no route to the kubelet for `kubectl logs`. */
export function podLogs(guest: Guest, namespace: string) {
  return guest.exec(`cat /var/log/pods/${namespace}_*/*/*.log 2>/dev/null || true`);
}

function buildSleeper(guest: Guest) {
  const config = { Entrypoint: ["/bin/busybox", "sleep", "2147483647"], User: "65535:65535" };
  return buildImage(guest, [SLEEPER_IMAGE], config, (root) => cpSync(guest.disk.busybox, join(root, "bin/busybox")));
}
