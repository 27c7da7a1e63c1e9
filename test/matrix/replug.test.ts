// What test/system/replug.test.ts leaves out, in one guest. Many kinds of holder share one stick, so that each replug
// tests them all. Each scenario leaves no pod and no stick.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { problemsIn } from "../cli/status/commands.ts";
import { installProduct } from "../support/guest/agent.ts";
import { CRUNS } from "../support/guest/kubelet.ts";
import { consumerSpec } from "../support/guest/pods.ts";
import { AS_ROOT, FAILS, OWN_PATHS, offering, POLL, type Setup, useReplugRig } from "../support/guest/replug-rig.ts";
import {
  followsACoral,
  followsItsStick,
  makePrivateNodes,
  PRIVATE_NODES,
  restartsAtAnUnplug,
} from "../support/guest/replug-steps.ts";
import { scenario } from "../support/scenario.ts";

const RUNC: Setup = { api: "device-plugin", runtime: "runc", offer: "own" };
const HOOK = readFileSync(join(import.meta.dirname, "../support/guest/files/device-hook.cjs"), "utf8");
// A FUSE file system whose server never answers.
const HANG_VOLUME = `
  modprobe fuse
  exec 7<>/dev/fuse
  mount -t fuse -o fd=7,rootmode=40000,user_id=0,group_id=0,allow_other hung /run/hung
  sleep 2147483647 >/dev/null 2>&1 &
  echo $!`;

const rig = useReplugRig();

/** Which of these files the pod can open for writing. */
async function opens(pod: string, paths: string[]) {
  const script = paths.map((path) => `if (: >${path}) 2>/dev/null; then echo ${path}; fi`).join("\n");
  return (await rig.pods.exec(pod, script)).split("\n").filter(Boolean);
}

scenario("every runtime and every kind of container is followed", async (step) => {
  const filtered = ["runc", ...CRUNS, "unconfined", "chrooted", "hooked"];
  const followed = [...filtered, "privileged"];
  const containers = () => Promise.all(followed.map(rig.pods.running));
  let before: string[];
  let hung: { pid: number; server: string };

  /** `own` is at this tty number, and `stranger` at the other of 0 and 1. */
  async function allReachOnlyOwn(tty: number) {
    const throughNodes = PRIVATE_NODES.map((_, minor) => (minor === tty ? "own" : FAILS));
    for (const pod of followed) await rig.untilReaches(pod, OWN_PATHS, "own");
    for (const pod of filtered) await expect.poll(() => rig.reach(pod, PRIVATE_NODES), POLL).toEqual(throughNodes);
    expect(await containers()).toEqual(before);
  }

  await step("the holders start", async () => {
    await rig.plug("own", "stranger");
    await rig.install({}, { offer: offering(followed.length + 1) });
    await rig.enforce("privileged");
    for (const runtime of ["runc", ...CRUNS]) await rig.createHolder(runtime, { ...RUNC, runtime });
    await rig.createHolder("unconfined", RUNC, { securityContext: { appArmorProfile: { type: "Unconfined" } } });
    await rig.createHolder("privileged", RUNC, { securityContext: { privileged: true } }, AS_ROOT);
    await rig.createHolder("hooked", RUNC, { tty: true });
    const command = ["chroot", "/usr", "/bin/busybox", "sleep", "2147483647"];
    await rig.createHolder("chrooted", RUNC, { ...AS_ROOT, command });
    await rig.createHolder(
      "hung",
      RUNC,
      { volumeMounts: [{ name: "hung", mountPath: "/dev/serial", mountPropagation: "HostToContainer" }] },
      {
        restartPolicy: "Never",
        volumes: [{ name: "hung", hostPath: { path: "/run/hung", type: "DirectoryOrCreate" } }],
      },
    );
    before = await containers();
    for (const pod of filtered) {
      const root = `/proc/${await rig.pidOf(pod)}/root${pod === "chrooted" ? "/.." : ""}`;
      await rig.guest.exec(
        `${makePrivateNodes(root)}\nmknod -m 666 ${root}/log c 1 11; mknod -m 666 ${root}/disk b 254 0`,
      );
    }
    expect(await rig.pins()).toEqual([]);
  });

  await step("a hook gives one of them a further device, and a volume of another hangs", async () => {
    await installProduct(rig.guest);
    const cgroup = `/sys/fs/cgroup$(cut -d: -f3 /proc/${await rig.pidOf("hooked")}/cgroup)`;
    await rig.guest.exec(`node ${await rig.guest.writeFile("device-hook.cjs", HOOK)} ${cgroup}`);
    expect(await opens("hooked", ["/log", "/disk"])).toEqual(["/log"]);
    hung = { pid: await rig.pidOf("hung"), server: (await rig.guest.exec(HANG_VOLUME)).trim() };
  });

  await step("a plugin that has lost its state follows them all, and ends the one that it cannot", async () => {
    await rig.withPluginDown(() => rig.guest.exec("rm /run/hwlabel/guard.json"));
    await rig.replug("stranger", "own");
    for (const pod of followed) await rig.untilReaches(pod, OWN_PATHS, "own");
    await rig.untilEnded(hung.pid);
    expect(await rig.pluginLog()).toContain("a volume covers /dev/serial/by-id");
    await rig.guest.exec(`kill ${hung.server}; umount -l /run/hung`);
    await allReachOnlyOwn(1);
  });

  await step("what the hook and the runtime allowed and refused stays so", async () => {
    expect(await opens("hooked", ["/dev/null", "/log", "/disk"])).toEqual(["/dev/null", "/log"]);
    expect(await opens("runc", ["/dev/null", "/log", "/disk"])).toEqual(["/dev/null"]);
    expect(await opens("privileged", ["/dev/kmsg"])).toEqual(["/dev/kmsg"]);
  });

  await step("with no plugin and no pins, a container keeps its stick, /dev/null and its terminals", async () => {
    const paths = ["/dev/null", "/dev/zero", "/dev/urandom", "/dev/ptmx", "/dev/pts/0"];
    await rig.withoutPlugin(async () => {
      await rig.guest.exec("rm -r /sys/fs/bpf/hwlabel");
      // The hook's device goes with the pin, which shows that the kernel has let go of the runtime's filter.
      await expect.poll(() => opens("hooked", [...paths, "/log", "/disk"]), POLL).toEqual(paths);
      expect(await rig.reach("runc", PRIVATE_NODES)).toEqual([FAILS, "own", FAILS]);
    });
  });

  await step("systemctl daemon-reload and runc update change nothing", async () => {
    await rig.guest.exec("systemctl daemon-reload");
    const id = await rig.pods.running("runc");
    await rig.guest.exec(`runc --root /run/containerd/runc/k8s.io --systemd-cgroup update --memory 300000000 ${id}`);
    await allReachOnlyOwn(1);
    await rig.guest.exec(`runc --root /run/containerd/runc/k8s.io --systemd-cgroup update --memory 400000000 ${id}`);
    await rig.untilReaches("runc", OWN_PATHS, "own");
    await rig.replug("own", "stranger");
    await allReachOnlyOwn(0);
  });

  await step("no pin outlasts its container", async () => {
    expect(await rig.pins()).not.toEqual([]);
    await rig.pods.remove(...followed, "hung");
    await expect.poll(rig.pins, POLL).toEqual([]);
    await rig.enforce("restricted");
    await rig.unplug("own", "stranger");
  });
});

scenario("a plugin with fewer rights restarts a holder, or withholds the device", async (step) => {
  const withOnly = (...add: string[]) => rig.install({ securityContext: { capabilities: { drop: ["ALL"], add } } });

  await step("one that can only end a container does so at the unplug, and says why", async () => {
    await rig.plug("stranger", "own");
    await withOnly("MKNOD", "KILL");
    expect(await rig.pluginLog()).toMatch(/restarted when its device is unplugged: .*lacks CAP_SYS_ADMIN/);
    await rig.createHolder("own", RUNC);
    await restartsAtAnUnplug(rig, "own");
  });

  await step("one that cannot do that either withholds the stick, and status names the running holder", async () => {
    await withOnly("MKNOD");
    await expect.poll(rig.annotation, POLL).toMatch(/withheld.*lacks CAP_KILL/);
    await expect.poll(() => problemsIn(rig.cluster), POLL).toContain("unguarded own");
    await rig.pods.remove("own");
    await rig.unplug("own", "stranger");
  });
});

scenario("the guard sees the containers that the kubelet does not list, and those that need no guard", async (step) => {
  const rules = (name: string) => [{ name, match: { usb: "0403:6001", serial: "own" } }];
  const offerAs = (name: string) => rig.install({}, { rules: rules(name), offer: [name, "tun"] });

  await step("a stick that only an init container holds stays held under a new name", async () => {
    await rig.guest.exec("modprobe tun");
    await rig.plug("own");
    await offerAs("own");
    const { containers } = consumerSpec({ name: "init", resources: { limits: { "hwlabel/own": 1 } } });
    await rig.pods.create("early", {}, { initContainers: containers });
    const state = async () => (await rig.pods.get("early")).status.initContainerStatuses?.[0].state;
    await expect.poll(state, POLL).toHaveProperty("running");
    await offerAs("renamed");
    await rig.pods.create("second", { resources: { limits: { "hwlabel/renamed": 1 } } });
    await expect.poll(rig.annotation, POLL).toContain("is still held as hwlabel/own");
  });

  await step("a pod with its own user namespace starts with tun", async () => {
    await rig.createHolder("tun", { ...RUNC, offer: "tun" }, {}, { hostUsers: false });
    expect(await rig.pods.exec("tun", "stat -c %t:%T /dev/net/tun")).toBe("a:c8\n");
  });

  await step("the stick goes to the second pod only once the init container has ended", async () => {
    expect((await rig.pods.get("second")).spec.nodeName).toBeUndefined();
    await rig.pods.remove("early", "tun");
    await rig.untilReaches("second", ["/dev/hwlabel/renamed"], "own");
    await rig.pods.remove("second");
    await rig.unplug("own");
  });
});

scenario("a claim's container is followed", async (step) => {
  const setup: Setup = { api: "dra", runtime: "crun" };
  await step("the chart installs", () => rig.install({ api: setup.api }));
  await followsItsStick(step, rig, setup);
  await step("crun has mounted udev's records, whose path in the claim's spec is relative", async () => {
    const records = () => rig.pods.exec("own", "cat /run/udev/control /run/udev/data/c188:* || true");
    await expect.poll(records, POLL).toContain("E:ID_SERIAL_SHORT=own");
  });
  await followsACoral(step, rig, { ...setup, runtime: "runc" });

  await step("it does not start while there is no plugin to follow it", async () => {
    await rig.withoutPlugin(async () => {
      await rig.pods.crash("own");
      await expect.poll(() => rig.pods.events("own"), POLL).toMatch(/\/proc\/\d+\/oom_score/);
    });
    await rig.untilReaches("own", OWN_PATHS, "own");
    expect(await problemsIn(rig.cluster)).not.toContain("no-device-in-container own");
  });

  await step("status reports it if the runtime starts it without its device", async () => {
    await rig.kubelet.setCdi(false);
    await rig.pods.crash("own");
    await expect.poll(() => problemsIn(rig.cluster), POLL).toContain("no-device-in-container own");
    expect(await rig.reach("own", OWN_PATHS)).toEqual([FAILS, FAILS, FAILS]);
  });
});
