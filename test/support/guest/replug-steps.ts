import { expect } from "vitest";
import type { Step } from "../scenario.ts";
import { podLogs } from "./kubelet.ts";
import { FAILS, POLL, type ReplugRig, type Setup } from "./replug-rig.ts";

/** Its name, its by-id name, and the offer's `path`. */
export const OWN_PATHS = [
  "/dev/hwlabel/own",
  "/dev/serial/by-id/usb-QEMU_QEMU_USB_SERIAL_own-if00-port0",
  "/dev/ttyMeter",
];
const ALL_FAIL = OWN_PATHS.map(() => FAILS);

/** Nodes for the first three tty numbers, in the container's root file system. */
const PRIVATE_NODES = ["/tty0", "/tty1", "/tty2"];
const makePrivateNodes = (root = "") =>
  PRIVATE_NODES.map((path, minor) => `mknod -m 666 ${root}${path} c 188 ${minor}`).join("\n");
/** Root, with the runtime's default capabilities, which include MKNOD. */
const AS_ROOT = { securityContext: { runAsUser: 0, runAsNonRoot: false } };

/** Begins with no stick. Leaves the pod `own` running, with the sticks `stranger` at ttyUSB0 and `own` at ttyUSB1. */
export async function followsItsStick(step: Step, rig: ReplugRig, setup: Setup) {
  let container: string;

  await step("a restricted pod opens its stick by each of its paths", async () => {
    await rig.plug("own");
    await rig.createHolder("own", setup);
    await rig.untilFollowed("own");
    container = await rig.pods.running("own");
    expect(await rig.reach("own", OWN_PATHS)).toEqual(["own", "own", "own"]);
  });

  await step("its paths fail while the stick is away and another has its tty number", async () => {
    await rig.unplug("own");
    await rig.plug("stranger");
    expect(await rig.ttys()).toEqual(["ttyUSB0"]);
    expect(await rig.reach("own", OWN_PATHS)).toEqual(ALL_FAIL);
  });

  await step("the same container reaches the stick again when it returns under another number", async () => {
    await rig.plug("own");
    await rig.untilReaches("own", OWN_PATHS, "own");
    expect(await rig.pods.running("own")).toBe(container);
  });

  await step("systemctl daemon-reload takes nothing away, and leaves no second filter", async () => {
    await rig.guest.exec("systemctl daemon-reload");
    await rig.untilReaches("own", OWN_PATHS, "own");
    await expect.poll(async () => (await rig.filtersOf("own")).length, POLL).toBe(1);
  });

  await step("a container that restarts is followed too", async () => {
    await rig.pods.crash("own");
    await rig.untilFollowed("own");
    await rig.unplug("own", "stranger");
    await rig.plug("own", "stranger");
    await rig.untilReaches("own", OWN_PATHS, "own");
  });

  await step("while the plugin is down the paths reach no other stick, and a new plugin catches up", async () => {
    container = await rig.pods.running("own");
    await rig.withPluginDown(async () => {
      await rig.unplug("own", "stranger");
      await rig.plug("stranger", "own");
      expect(await rig.reach("own", OWN_PATHS)).toEqual(ALL_FAIL);
    });
    await rig.untilReaches("own", OWN_PATHS, "own");
    expect(await rig.pods.running("own")).toBe(container);
  });
}

/** Goes on from `followsItsStick`, and leaves the same. */
export async function gainsNothing(step: Step, rig: ReplugRig, setup: Setup) {
  const { cluster, guest, pods } = rig;
  const enforce = (level: string) =>
    cluster.kubectl(["label", "--overwrite", "namespace", "default", `pod-security.kubernetes.io/enforce=${level}`]);
  const bystanderNow = async () => [await rig.filtersOf("bystander"), await pods.exec("bystander", "find /dev -xdev")];
  let bystanderBefore: unknown;

  await step("nodes in a pod's root file system, or made with MKNOD, reach only its own stick", async () => {
    await rig.plug("rooted");
    await enforce("baseline");
    await rig.createHolder("rooted", setup, AS_ROOT);
    await pods.create("bystander", AS_ROOT, { runtimeClassName: setup.runtime === "crun" ? "crun" : undefined });
    await enforce("restricted");
    await rig.untilFollowed("rooted");

    // A restricted pod cannot make nodes, so they are put where its image would have them.
    await guest.exec(makePrivateNodes(`/proc/${await rig.pidOf("own")}/root`));
    await pods.exec("rooted", `${makePrivateNodes()}\nrm -r /dev/serial\nln -s /run/hwlabel /dev/serial`);
    const marker = (await pods.exec("own", "ls /dev/hwlabel/.markers | grep -v usb")).trim();
    const forge = `mkdir -p /dev/hwlabel/.markers\nmknod /dev/hwlabel/.markers/${marker} c 4095 ${marker}`;
    await pods.exec("bystander", `${makePrivateNodes()}\n${forge}`);
    bystanderBefore = await bystanderNow();

    await rig.unplug("own", "rooted", "stranger");
    await rig.plug("rooted", "stranger", "own");
    await expect.poll(() => rig.reach("own", PRIVATE_NODES), POLL).toEqual([FAILS, FAILS, "own"]);
    await expect.poll(() => rig.reach("rooted", PRIVATE_NODES), POLL).toEqual(["rooted", FAILS, FAILS]);
  });

  await step("the plugin writes nothing through a link that a pod has put in its /dev", async () => {
    await rig.untilReaches("rooted", ["/dev/hwlabel/rooted"], "rooted");
    expect(await guest.exec("ls -A /run/hwlabel")).not.toContain("by-id");
  });

  await step("a pod with no device is never touched, though it has copied a holder's marker", async () => {
    expect(await rig.reach("bystander", PRIVATE_NODES)).toEqual([FAILS, FAILS, FAILS]);
    expect(await bystanderNow()).toEqual(bystanderBefore);
    await pods.remove("rooted", "bystander");
    await rig.unplug("own", "rooted", "stranger");
    await rig.plug("stranger", "own");
  });
}

export async function followsACoral(step: Step, rig: ReplugRig, setup: Setup) {
  const { guest, pods } = rig;
  const lastOpened = async () => (await podLogs(guest, "default")).match(/\[.*\]$/gm)?.at(-1);

  await step("one libusb process opens a Coral before and after its firmware changes its ID and address", async () => {
    const name = `coral-${setup.api}-${setup.runtime}`;
    await guest.gadgets.plug(name, { id: "1a6e:089a", functions: ["vendor"], port: 0 });
    await rig.createHolder("coral", setup, { command: ["usb-open", "--watch"] }, { restartPolicy: "Never" });
    await expect.poll(lastOpened, POLL).toMatch(/^\[1a6e:089a \]$/);
    await guest.gadgets.replug(name, { id: "18d1:9302" });
    await expect.poll(lastOpened, POLL).toMatch(/^\[18d1:9302 \]$/);
    await pods.remove("coral");
    await guest.gadgets.unplug(name);
  });
}
