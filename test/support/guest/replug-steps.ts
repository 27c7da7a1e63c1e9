import { expect } from "vitest";
import type { Step } from "../scenario.ts";
import { podLogs } from "./kubelet.ts";
import { AS_ROOT, FAILS, OWN_PATHS, POLL, type ReplugRig, type Setup } from "./replug-rig.ts";

const ALL_FAIL = OWN_PATHS.map(() => FAILS);

/** Nodes for the first three tty numbers, in the container's root file system. */
export const PRIVATE_NODES = ["/tty0", "/tty1", "/tty2"];
export const makePrivateNodes = (root = "") =>
  PRIVATE_NODES.map((path, minor) => `mknod -m 666 ${root}${path} c 188 ${minor}`).join("\n");

/** Begins with no stick. Leaves the pod `own` running, with the sticks `stranger` at ttyUSB0 and `own` at ttyUSB1. */
export async function followsItsStick(step: Step, rig: ReplugRig, setup: Setup) {
  const kernelNames = () => rig.pods.exec("own", "ls /dev | grep ttyUSB || true");
  let container: string;

  await step("a restricted pod opens its stick by each of its paths, and by the kernel's name", async () => {
    await rig.plug("own");
    await rig.createHolder("own", setup);
    await rig.untilFollowed("own");
    container = await rig.pods.running("own");
    expect(await rig.reach("own", [...OWN_PATHS, "/dev/ttyUSB0"])).toEqual(["own", "own", "own", "own"]);
  });

  await step("its paths fail while the stick is away and another has its tty number", async () => {
    await rig.unplug("own");
    await rig.plug("stranger");
    expect(await rig.ttys()).toEqual(["ttyUSB0"]);
    expect(await rig.reach("own", [...OWN_PATHS, "/dev/ttyUSB0"])).toEqual([...ALL_FAIL, FAILS]);
    await expect.poll(kernelNames, POLL).toBe("");
  });

  await step("the same container reaches the stick again when it returns under another number", async () => {
    await rig.plug("own");
    await rig.untilReaches("own", [...OWN_PATHS, "/dev/ttyUSB1"], "own");
    expect(await kernelNames()).toBe("ttyUSB1\n");
    expect(await rig.pods.running("own")).toBe(container);
  });

  await step("systemctl daemon-reload takes nothing away, and leaves no second filter", async () => {
    const { length } = await rig.pins();
    await rig.guest.exec("systemctl daemon-reload");
    await rig.untilReaches("own", OWN_PATHS, "own");
    const afterOne = (await rig.pins()).length;
    // The first reload may add systemd's filter to the runtime's. Later ones replace it.
    expect(afterOne).toBeLessThanOrEqual(length + 1);
    await rig.guest.exec("systemctl daemon-reload");
    await rig.untilReaches("own", OWN_PATHS, "own");
    await expect.poll(async () => (await rig.pins()).length, POLL).toBe(afterOne);
  });

  await step("a container that restarts is followed too, and the pins of the old one go", async () => {
    await rig.pods.crash("own");
    await rig.untilFollowed("own");
    await expect.poll(rig.pins, POLL).toEqual([]);
    await rig.replug("own", "stranger");
    await rig.untilReaches("own", OWN_PATHS, "own");
  });

  await step("while the plugin is down the paths reach no other stick, and a new plugin catches up", async () => {
    container = await rig.pods.running("own");
    await rig.withPluginDown(async () => {
      await rig.replug("stranger", "own");
      expect(await rig.reach("own", OWN_PATHS)).toEqual(ALL_FAIL);
    });
    await rig.untilReaches("own", OWN_PATHS, "own");
    expect(await kernelNames()).toBe("ttyUSB1\n");
    expect(await rig.pods.running("own")).toBe(container);
  });
}

/** Goes on from `followsItsStick`, and leaves the same. */
export async function gainsNothing(step: Step, rig: ReplugRig, setup: Setup) {
  const { guest, pods } = rig;
  const bystanderNow = async () => [await pods.running("bystander"), await pods.exec("bystander", "find /dev -xdev")];
  let bystanderBefore: unknown;

  await step("nodes in a pod's root file system, or made with MKNOD, reach only its own stick", async () => {
    await rig.plug("rooted");
    await rig.enforce("baseline");
    await rig.createHolder("rooted", setup, AS_ROOT);
    await createImitator(rig, setup);
    await rig.enforce("restricted");
    await rig.untilFollowed("rooted", "/dev/hwlabel/rooted");

    // A restricted pod cannot make nodes, so they are put where its image would have them.
    await guest.exec(makePrivateNodes(`/proc/${await rig.pidOf("own")}/root`));
    await pods.exec("rooted", `${makePrivateNodes()}\nrm -r /dev/serial\nln -s /run/hwlabel /dev/serial`);
    await pods.exec("bystander", makePrivateNodes());
    bystanderBefore = await bystanderNow();

    await rig.replug("rooted", "stranger", "own");
    await expect.poll(() => rig.reach("own", PRIVATE_NODES), POLL).toEqual([FAILS, FAILS, "own"]);
    await expect.poll(() => rig.reach("rooted", PRIVATE_NODES), POLL).toEqual(["rooted", FAILS, FAILS]);
  });

  await step("the plugin writes nothing through a link that a pod has put in its /dev", async () => {
    await rig.untilReaches("rooted", ["/dev/hwlabel/rooted"], "rooted");
    expect(await guest.exec("ls -A /run/hwlabel")).not.toContain("by-id");
  });

  await step("after an outage, the plugin ends the holder that has opened another stick, and no other", async () => {
    const [pid, rooted] = [await rig.pidOf("own"), await pods.running("rooted")];
    const node = (await pods.exec("own", `readlink -f ${OWN_PATHS[0]}`)).trim();
    await rig.withPluginDown(async () => {
      await rig.replug("own", "rooted", "stranger");
      expect(await rig.reach("own", [node])).toEqual(["stranger"]);
      await pods.exec("own", `exec 3>${node}; sleep 2147483647 >/dev/null 2>&1 &`);
    });
    await rig.untilEnded(pid);
    await rig.untilReaches("own", OWN_PATHS, "own");
    await rig.untilReaches("rooted", ["/dev/hwlabel/rooted"], "rooted");
    expect(await pods.running("rooted")).toBe(rooted);
  });

  await step("a pod with no device is never touched, though its volume imitates a holder's marker", async () => {
    expect(await rig.reach("bystander", PRIVATE_NODES)).toEqual([FAILS, FAILS, FAILS]);
    expect(await bystanderNow()).toEqual(bystanderBefore);
    await pods.remove("rooted", "bystander");
    await rig.unplug("rooted");
    await rig.replug("stranger", "own");
  });
}

/** Makes the pod `bystander`, whose mount table shows the same paths for a volume as `own`'s does for its number. */
async function createImitator(rig: ReplugRig, { runtime }: Setup) {
  const table = await rig.guest.exec(`cat /proc/${await rig.pidOf("own")}/mountinfo`);
  const [, subPath, mountPath] = / \/(\S+\/number)\S* (\S+)/.exec(table) ?? [];
  expect(mountPath).toMatch(/^\/dev\/hwlabel\/\.held\//);
  await rig.pods.create(
    "bystander",
    { ...AS_ROOT, volumeMounts: [{ name: "imitation", subPath, mountPath }] },
    {
      runtimeClassName: runtime === "runc" ? undefined : runtime,
      volumes: [{ name: "imitation", emptyDir: { medium: "Memory" } }],
    },
  );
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

/** Begins with the sticks `stranger` and `own`, in that order, and leaves them in the other. */
export async function restartsAtAnUnplug(rig: ReplugRig, pod: string, paths = OWN_PATHS) {
  await rig.untilReaches(pod, paths, "own");
  const pid = await rig.pidOf(pod);
  const { restartCount } = (await rig.pods.get(pod)).status.containerStatuses[0];
  await rig.unplug("own", "stranger");
  await rig.untilEnded(pid);
  await expect.poll(() => rig.pods.events(pod), POLL).toMatch(/Failed: .*(not plugged in|no such file)/);
  await rig.plug("own", "stranger");
  await rig.untilReaches(pod, paths, "own");
  expect((await rig.pods.get(pod)).status.containerStatuses[0].restartCount).toBeGreaterThan(restartCount);
}
