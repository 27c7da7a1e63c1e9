import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { type ControlPlane, startControlPlane } from "../support/control-plane/control-plane.ts";
import { recordLabels } from "../support/control-plane/watch.ts";
import { type GuestAgent, installProduct, startAgent } from "../support/guest/agent.ts";
import { type Guest, startGuest } from "../support/guest/guest.ts";
import { labelsByLsusbAndLspci } from "../support/guest/oracle.ts";
import { waitFor } from "../support/wait.ts";

const HALF_A_YEAR_AWAY = ((new Date().getMonth() + 6) % 12) + 1;
const YEARLY_POLL = ["--poll-schedule", `0 0 0 1 ${HALF_A_YEAR_AWAY} *`];
const SHORT_GRACE = ["--removal-grace", "1s"];

const ADAPTER = "hwlabel/usb.0403.6001";
const present = (id: string, count = 1) => ({ [`hwlabel/${id}`]: "true", [`hwlabel/${id}.count`]: String(count) });
const adapters = (count: number) => present("usb.0403.6001", count);
const GUEST_OWN = { ...present("pci.1af4.1000"), "hwlabel/pci.class.0200.1af4": "true" };
const KEYBOARD = { ...present("usb.0627.0001"), "hwlabel/usb.class.hid": "true" };
const STICK = { ...present("usb.46f4.0001"), "hwlabel/usb.class.storage": "true" };

let cluster: ControlPlane;
let guest: Guest;
let builtIn: string[];
let agent: GuestAgent;
let agents = 0;

beforeAll(async () => {
  cluster = await startControlPlane();
  guest = await startGuest(cluster.port);
  builtIn = await guest.plugged();
  await installProduct(guest);
});

afterAll(() => Promise.all([guest?.stop(), cluster?.stop()]));

afterEach(async ({ task }) => {
  if (task.result?.state === "fail") console.error(await agent?.output());
  await agent?.stop();
  // Unplugging a hub or a controller takes along what is behind it.
  for (;;) {
    const left = (await guest.plugged()).find((id) => !builtIn.includes(id));
    if (!left) break;
    await guest.unplug(left);
  }
  await waitFor("an empty guest", async () => {
    expect(await labelsByLsusbAndLspci(guest)).toEqual(GUEST_OWN);
    return true;
  });
});

async function runAgent(flags: string[], options = {}) {
  agent = await startAgent(guest, cluster, `node-${++agents}`, { flags: ["--boot-grace", "0s", ...flags], ...options });
  await expectLabels({});
}

/** Waits until the Node has exactly these labels beside the guest's own, and checks those of devices against the tools. */
async function expectLabels(devices: Record<string, string>, named: Record<string, string> = {}) {
  const poll = { timeout: 90_000, interval: 200 };
  await expect.poll(agent.labels, poll).toEqual({ ...GUEST_OWN, ...devices, ...named });
  await expect.poll(() => labelsByLsusbAndLspci(guest), poll).toEqual({ ...GUEST_OWN, ...devices });
}

const untilInGuest = (condition: string) => guest.exec(`until ${condition}; do usleep 10000; done`);

describe("with the poll slowed to once a year", () => {
  test("a serial adapter is followed by an agent with no capabilities in a network namespace of its own", async () => {
    await runAgent([...YEARLY_POLL, ...SHORT_GRACE]);
    const status = await guest.exec(`cat /proc/${agent.pid}/status`);
    expect(status).toMatch(/^Uid:(\s+65532){4}$/m);
    expect(status.match(/^Cap\w+:\s+0+$/gm)).toHaveLength(5);
    const [own, guests] = (await guest.exec(`readlink /proc/${agent.pid}/ns/net; readlink /proc/1/ns/net`)).split("\n");
    expect(own).not.toBe(guests);
    expect(await agent.metric("hwlabel_hotplug_active")).toBe(1);

    await guest.plug("usb-serial", "adapter");
    await expectLabels(adapters(1));
    await guest.unplug("adapter");
    await expectLabels({});
  });

  test("the devices behind a hub come and go with it, and the hub gets no label", async () => {
    await runAgent([...YEARLY_POLL, ...SHORT_GRACE]);
    await guest.plug("usb-hub", "hub", { port: "1" });
    await guest.plug("usb-serial", "adapter", { port: "1.1" });
    await guest.plug("usb-kbd", "keyboard", { port: "1.2" });
    await guest.plug("usb-storage", "stick", { port: "1.3" });
    await expectLabels({ ...adapters(1), ...KEYBOARD, ...STICK });
    await guest.unplug("hub");
    await expectLabels({});
  });

  test("two identical adapters count 2, then 1, then go", async () => {
    await runAgent([...YEARLY_POLL, ...SHORT_GRACE]);
    await guest.plug("usb-serial", "first", { serial: "TWIN" });
    await guest.plug("usb-serial", "second", { serial: "TWIN" });
    await expectLabels(adapters(2));
    await guest.unplug("first");
    await expectLabels(adapters(1));
    await guest.unplug("second");
    await expectLabels({});
  });

  test("a whole USB controller brings its devices and takes them away", async () => {
    await runAgent([...YEARLY_POLL, ...SHORT_GRACE]);
    await guest.plug("qemu-xhci", "controller");
    await guest.plug("usb-serial", "adapter", { bus: "controller.0" });
    await guest.plug("usb-kbd", "keyboard", { bus: "controller.0" });
    await expectLabels({ ...adapters(1), ...KEYBOARD });
    await guest.unplug("controller");
    await expectLabels({});
  });

  test("a PCI network card is followed", async () => {
    await runAgent([...YEARLY_POLL, ...SHORT_GRACE]);
    await guest.plug("e1000", "card");
    await expectLabels({ ...present("pci.8086.100e"), "hwlabel/pci.class.0200.8086": "true" });
    await guest.unplug("card");
    await expectLabels({});
  });

  test("the libusb source sees a device that was plugged after the agent started", async () => {
    await runAgent([...YEARLY_POLL, ...SHORT_GRACE, "--usb-source", "libusb"]);
    await guest.plug("usb-serial", "adapter");
    await guest.plug("usb-kbd", "keyboard");
    await expectLabels({ ...adapters(1), ...KEYBOARD });
    await guest.unplug("adapter");
    await expectLabels(KEYBOARD);
  });

  test("a subsystem rule follows a disk, even when no USB or PCI event comes with it", async () => {
    const rule = { name: "disk", match: { subsystem: "block", name: "sd*", attributes: { size: "32768" } } };
    const config = await guest.writeFile("disk.json", JSON.stringify({ rules: [rule] }));
    await runAgent([...YEARLY_POLL, "--removal-grace", "4s", "--config", config]);
    await guest.plug("usb-storage", "stick");
    await expectLabels(STICK, present("disk"));
    await guest.exec("echo 1 >/sys/block/sda/device/delete");
    await expectLabels(STICK);
    await guest.exec("for host in /sys/class/scsi_host/*; do echo '- - -' >$host/scan; done");
    await expectLabels(STICK, present("disk"));
    await guest.unplug("stick");
    await expectLabels({});
  });

  test("network interfaces that come and go cause no scan", async () => {
    await runAgent(YEARLY_POLL);
    const sequence = async () => Number(await guest.exec("cat /sys/kernel/uevent_seqnum"));
    const [scans, events] = [await agent.metric("hwlabel_scans_total"), await sequence()];
    // One end is in the agent's namespace, so that its socket does get these events.
    await guest.exec(`for i in $(seq 10); do
      ip link add churn type veth peer name churn netns ${agent.netns}; ip link delete churn; done`);
    expect(await sequence()).toBeGreaterThanOrEqual(events + 40);
    expect(await agent.metric("hwlabel_scans_total")).toBe(scans);

    await guest.plug("usb-serial", "adapter");
    await expectLabels(adapters(1));
    expect(await agent.metric("hwlabel_scans_total")).toBeGreaterThan(scans);
  });

  test("fifty quick plug cycles make no label flap, and cost a handful of writes", async () => {
    await runAgent(YEARLY_POLL);
    const record = await recordLabels(cluster, agent.name);
    const before = (await agent.patches()).length;
    const plug = () => guest.plug("usb-serial", "adapter", { port: "1", serial: "A50285BI" });
    await plug();
    await expectLabels(adapters(1));
    // Each plug lasts only until the kernel has set the adapter up, which is often too short for a scan to see it.
    for (let cycle = 1; cycle <= 50; cycle++) {
      await guest.unplug("adapter");
      await untilInGuest("[ ! -e /sys/bus/usb/devices/1-1 ]");
      await plug();
      await untilInGuest("[ -e /dev/ttyUSB0 ]");
    }
    await expectLabels(adapters(1));
    await guest.unplug("adapter");
    await expectLabels({});

    await expect.poll(() => record.valuesOf(ADAPTER), { timeout: 30_000 }).toEqual([undefined, "true", undefined]);
    expect(record.valuesOf(`${ADAPTER}.count`)).toEqual([undefined, "1", undefined]);
    expect((await agent.patches()).length - before).toBeLessThanOrEqual(6);
  });

  test("a plug and an unplug that an overflowed socket dropped are found, and the listener lives on", async () => {
    await runAgent([...YEARLY_POLL, ...SHORT_GRACE]);
    await guest.plug("usb-kbd", "keyboard", { port: "2" });
    await expectLabels(KEYBOARD);
    const record = await recordLabels(cluster, agent.name);
    const before = (await agent.patches()).length;

    await agent.signal("STOP");
    await guest.exec("for i in $(seq 2000); do echo change >/sys/class/mem/null/uevent; done");
    const drops = `awk '$2 == 15 && $3 != 0 { print $9 }' /proc/${agent.pid}/net/netlink`;
    expect(Number(await guest.exec(drops))).toBeGreaterThan(0);
    await guest.plug("usb-serial", "first", { port: "1" });
    await guest.unplug("keyboard");
    await untilInGuest("[ -e /dev/ttyUSB0 ] && [ ! -e /sys/bus/usb/devices/1-2 ]");
    await agent.signal("CONT");

    await agent.waitForOutput("kernel events were lost");
    await expectLabels(adapters(1));
    await guest.plug("usb-serial", "second");
    await expectLabels(adapters(2));
    await expect.poll(() => record.valuesOf(`${ADAPTER}.count`), { timeout: 30_000 }).toEqual([undefined, "1", "2"]);
    expect(record.valuesOf("hwlabel/usb.class.hid")).toEqual(["true", undefined]);
    expect((await agent.patches()).length - before).toBeLessThanOrEqual(8);
  });

  test("kubectl describe node tells of an adapter's arrival and departure, and gives its by-id path", async () => {
    await runAgent([...YEARLY_POLL, ...SHORT_GRACE]);
    const poll = { timeout: 90_000, interval: 500 };
    const description = () => cluster.kubectl(["describe", "node", agent.name]);
    const inventory = async () => JSON.parse((await agent.node()).metadata.annotations["hwlabel/devices"]).devices;

    await guest.plug("usb-serial", "adapter", { serial: "A50285BI" });
    await expect.poll(description, poll).toMatch(/Events:.*DeviceAdded[^\n]*0403:6001/s);
    await expect.poll(inventory, poll).toContainEqual(
      expect.objectContaining({
        serial: "A50285BI",
        serialPaths: ["/dev/serial/by-id/usb-QEMU_QEMU_USB_SERIAL_A50285BI-if00-port0"],
      }),
    );
    await guest.unplug("adapter");
    await expect.poll(description, poll).toMatch(/Events:.*DeviceRemoved[^\n]*0403:6001/s);
  });
});

test("in a user namespace, where the socket is silent, the poll alone gets there and the agent says so once", async () => {
  await runAgent(SHORT_GRACE, { userNamespace: true });
  await guest.plug("usb-serial", "adapter");
  await expectLabels(adapters(1));
  await guest.unplug("adapter");
  await expectLabels({});
  await guest.plug("usb-kbd", "keyboard");
  await expectLabels(KEYBOARD);

  expect((await agent.output()).match(/polling only: devices change with no kernel event/g)).toHaveLength(1);
  expect(await agent.metric("hwlabel_hotplug_active")).toBe(0);
});
