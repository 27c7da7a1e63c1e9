import { readFileSync } from "node:fs";
import { join } from "node:path";
import { manifestsDir, objectsIn } from "../../manifests/helm.ts";
import { release } from "../../manifests/release.ts";
import { startControlPlane } from "../control-plane/control-plane.ts";
import { IMAGE_NAME } from "../image/image.ts";
import { waitFor } from "../wait.ts";
import { type Guest, type GuestOptions, startGuest } from "./guest.ts";
import { buildThinProduct } from "./images.ts";
import { CRUNS, podLogs, startKubelet } from "./kubelet.ts";
import { controlPods, IDLE, TIMEOUT_MS } from "./pods.ts";

export type TestNode = Awaited<ReturnType<typeof startNode>>;

export interface NodeOptions extends GuestOptions {
  featureGates?: string;
  /** Not with `systemd`. */
  cgroupV1?: boolean;
}

const TO_CGROUP_V1 = `
  umount /sys/fs/cgroup
  mount -t tmpfs cgroup /sys/fs/cgroup
  for controllers in cpu,cpuacct cpuset memory devices freezer pids blkio hugetlb; do
    mkdir /sys/fs/cgroup/$controllers
    mount -t cgroup -o $controllers cgroup /sys/fs/cgroup/$controllers
  done
  for name in cpu cpuacct; do ln -s cpu,cpuacct /sys/fs/cgroup/$name; done`;
const RUNTIME_CLASSES = "/apis/node.k8s.io/v1/runtimeclasses";
const READY_CONTAINER = "jsonpath={..containerStatuses[?(@.ready==true)].containerID}";

/** A cluster of one node, with the USB buses `usb.0` and `usb2.0`. Its namespace `default` enforces `restricted`. */
export async function startNode(options: NodeOptions = {}) {
  const { systemd, featureGates } = options;
  const cluster = await startControlPlane({ scheduler: true, controllers: true, featureGates });
  let started: Guest | undefined;
  const stop = () => Promise.all([started?.stop(), cluster.stop()]);
  try {
    const guest = await startGuest(cluster.port, options);
    started = guest;
    if (options.cgroupV1) await guest.exec(TO_CGROUP_V1);
    await guest.plug("qemu-xhci", "usb2");
    const kubelet = await startKubelet(guest, cluster, [await buildThinProduct(guest)], {
      lendUsr: true,
      systemd,
      featureGates,
    });
    for (const name of systemd ? CRUNS : [])
      await cluster.request("POST", RUNTIME_CLASSES, { metadata: { name }, handler: name });
    await cluster.kubectl(["label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted"]);
    const report = async () =>
      [
        await cluster.kubectl(["get", "pods,events", "--all-namespaces"]),
        await podLogs(guest, "hwlabel"),
        await guest.exec("grep -v Housekeeping /var/log/kubelet.log | tail -n 25"),
      ].join("\n");
    const ttys = async () => (await guest.exec("ls /sys/bus/usb-serial/devices")).split("\n").filter(Boolean);
    async function changeTtys(by: number, change: () => Promise<unknown>) {
      const wanted = (await ttys()).length + by;
      await change();
      await waitFor(`${wanted} ttys`, async () => (await ttys()).length === wanted, TIMEOUT_MS);
    }

    return {
      cluster,
      guest,
      kubelet,
      pods: controlPods(guest, cluster),
      stop,
      ttys,

      /** Waits for its tty, so that the order of plugs is the order of tty numbers. */
      plugSerial: (id: string, properties: Record<string, string>) =>
        changeTtys(1, () => guest.plug("usb-serial", id, properties)),

      unplugSerial: (...ids: string[]) => changeTtys(-ids.length, () => Promise.all(ids.map(guest.unplug))),

      /** Applies a file of manifests/examples, with the guest's programs for its images and empty folders for its claims. */
      applyExample(file: string, edit = (text: string) => text) {
        const objects = objectsIn(edit(readFileSync(join(manifestsDir, "examples", file), "utf8")));
        for (const pod of objects.map(({ spec }) => spec?.template?.spec ?? spec).filter((spec) => spec?.containers)) {
          pod.containers = pod.containers.map((container) => ({ command: IDLE, ...container, image: IMAGE_NAME }));
          pod.terminationGracePeriodSeconds = 1;
          pod.volumes &&= pod.volumes.map((each) =>
            each.persistentVolumeClaim ? { name: each.name, emptyDir: {} } : each,
          );
        }
        return cluster.kubectl(["apply", "--filename=-"], objects.map((object) => JSON.stringify(object)).join(""));
      },

      /** Installs or upgrades the chart, and waits for the plugin. The agent, which costs time, runs nowhere. */
      async install(values: { plugin?: object }, chart?: string) {
        const plugin = { ...values.plugin, nodeSelector: { "kubernetes.io/os": "linux" } };
        await release(cluster, { ...values, plugin, nodeSelector: { nowhere: "true" } }, { chart });
        const rollout = ["rollout", "status", "--namespace=hwlabel", "daemonset/hwlabel-plugin", "--timeout=400s"];
        await cluster.kubectl(rollout).catch(async (error) => {
          throw new Error(`${error.message}\n${await report()}`);
        });
      },

      /** Freezes the plugin during `work`, then kills it, and waits until the kubelet has a new one ready. */
      async withPluginDown(work: () => Promise<unknown>) {
        const ready = () => cluster.kubectl(["get", "pods", "--namespace=hwlabel", `--output=${READY_CONTAINER}`]);
        const before = await waitFor("a ready plugin", ready, TIMEOUT_MS);
        const pid = (await guest.exec("ps -o pid,args | awk '/[h]wlabel.js plugin/ { print $1 }'")).trim();
        await guest.exec(`kill -STOP ${pid}`);
        await work();
        // Its liveness probe may have had it killed already.
        await guest.exec(`kill -KILL ${pid} || true`);
        await waitFor("a new plugin", async () => !["", before].includes(await ready()), TIMEOUT_MS);
      },

      /** What to print when a test has failed. */
      report,
    };
  } catch (error) {
    await stop();
    throw error;
  }
}
