import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { openWithLibusb } from "../support/guest/libusb.ts";
import { startNode, type TestNode } from "../support/guest/node.ts";
import { GADGETS, plugPeripherals, WITH_GPU } from "../support/guest/peripherals.ts";
import { scenario } from "../support/scenario.ts";

const POLL = { timeout: 400_000, interval: 500 };
// The catalog knows no emulated camera or GPU.
const RULES = [
  { name: "camera", extend: true, match: { subsystem: "video4linux", driver: "vivid" } },
  { name: "gpu", match: { pci: "1af4:1050" } },
  { name: "headset", match: { usb: "46f4:0002", serial: "HEADSET1" } },
];
const OFFERS = [
  ...["ups", "rtl-sdr", "printer", "camera", "zigbee", "zwave", "tun"],
  { name: "gpu", files: ["render"] },
  { name: "headset", path: "/dev/snd/controlC0" },
  "audio",
];
/** Each offer has one pod, of the same name. */
const PODS = OFFERS.map((offer) => (typeof offer === "string" ? offer : offer.name));
const CUPS_USB = "/usr/lib/cups/backend-available/usb";

let node: TestNode;

beforeAll(async () => {
  node = await startNode(WITH_GPU);
  await plugPeripherals(node.guest);
  await node.guest.plug("usb-audio", "headset", { port: "2", serial: "HEADSET1" });
  // Debian lets only root run it.
  await node.guest.exec(`chmod 755 ${CUPS_USB}`);
  await node.install({ plugin: {}, rules: RULES, offer: OFFERS });
  for (const name of PODS) await node.pods.create(name, asksFor(name));
});
afterAll(() => node?.stop());
afterEach(async ({ task }) => {
  if (task.result?.state === "fail") console.error(await node.report());
});

const asksFor = (name: string) => ({ resources: { limits: { [`hwlabel/${name}`]: 1 } } });
const readUps = () => node.pods.exec("ups", "NUT_STATEPATH=/dev/shm /lib/nut/usbhid-ups -s ups -x port=auto -d 1");

/** The kernel's names of the devices that a pod has nodes for, besides those that every container has. */
async function devicesIn(pod: string) {
  const script = `
    for number in $(find /dev -xdev '(' -type c -o -type b ')' -exec stat -c '%A:%t:%T' {} + | sort -u); do
      IFS=:; set -- $number; unset IFS
      case $1 in b*) kind=block;; *) kind=char;; esac
      case $2 in 1|5) ;; *) sed -n s/DEVNAME=//p /sys/dev/$kind/$((0x$2)):$((0x$3))/uevent;; esac
    done`;
  return (await node.pods.exec(pod, script)).trim().split("\n").sort();
}

scenario("real programs open their devices in restricted pods", async (step) => {
  // This comes first, since some of the programs take their device from its kernel driver, whose files then go.
  await step("each pod has the files of its own device, and of no other", async () => {
    const found = {};
    for (const pod of PODS) found[pod] = await devicesIn(pod);
    const tuner = ["demux0", "dvr0", "frontend0", "net0"].map((name) => `dvb/adapter0/${name}`);
    expect(found).toEqual({
      ups: ["bus/usb/005/002", "hidraw0", "usb/hiddev0"],
      "rtl-sdr": ["bus/usb/006/002", ...tuner, "lirc0", "media1", "swradio0"],
      printer: ["bus/usb/007/002", "usb/lp1"],
      camera: ["video0"],
      zigbee: ["ttyUSB1"],
      zwave: ["ttyUSB0"],
      tun: ["net/tun"],
      gpu: ["dri/renderD128"],
      audio: ["snd/controlC0", "snd/pcmC0D0p", "snd/timer"],
      headset: ["snd/controlC1", "snd/pcmC1D0p", "snd/timer"],
    });
  });

  await step("Debian's libusb opens its own device, is refused the others, and exits cleanly", async () => {
    expect(await openWithLibusb(node, "printer")).toEqual({
      opened: ["03f0:002a PRINTER1"],
      errors: ["LIBUSB_ERROR_ACCESS"],
    });
  });

  await step("NUT reads the UPS", async () => {
    expect(await readUps()).toMatch(/^battery\.charge: \d+$.*^device\.serial: UPS1$/ms);
  });

  await step("NUT reads it after a restart too, although it has left the UPS without a kernel driver", async () => {
    expect(await node.guest.exec("ls /sys/class/hidraw")).not.toContain("hidraw0");
    await node.pods.crash("ups");
    expect(await readUps()).toContain("device.serial: UPS1");
  });

  await step("rtl_test lists the RTL-SDR, takes it from the kernel's TV driver, and finds its tuner", async () => {
    // -t ends the program once it has opened a device that has no E4000 tuner.
    const output = await node.pods.exec("rtl-sdr", "rtl_test -t");
    expect(output).toContain("0:  Realtek, RTL2838UHIDIR, SN: 00000001");
    expect(output).toMatch(/Detached kernel driver\nFound Rafael Micro R820T tuner/);
  });

  await step("CUPS's USB backend lists the printer", async () => {
    expect(await node.pods.exec("printer", CUPS_USB)).toMatch(/^direct usb:\/\/Maker\/Laser\?serial=PRINTER1 /m);
  });

  await step("v4l2-ctl captures a frame", async () => {
    const capture = "--set-fmt-video=width=320,height=180,pixelformat=YUYV --stream-mmap --stream-count=1";
    await node.pods.exec("camera", `v4l2-ctl -d /dev/hwlabel/camera ${capture} --stream-to=/dev/shm/frame`);
    expect(Number(await node.pods.exec("camera", "wc -c </dev/shm/frame"))).toBe(320 * 180 * 2);
  });

  await step("libdrm opens the render node, and the console's framebuffer is not there", async () => {
    const output = await node.pods.exec("gpu", "drmdevice");
    expect(output).toContain("Retrieving device info, for node /dev/dri/renderD128");
    expect(output).not.toContain("/dev/dri/card0");
    expect(await node.guest.exec("ls /sys/class/drm/renderD128/device/graphics")).toBe("fb0\n");
    expect(await node.pods.exec("gpu", "ls /dev")).not.toContain("fb0");
  });

  await step("two pods share a two-radio stick, and each writes to its own radio", async () => {
    for (const pod of ["zwave", "zigbee"]) await node.pods.exec(pod, `printf ${pod} >/dev/hwlabel/${pod}`);
    const received = (port: number) => node.guest.gadgets.received("two-radios", port);
    await expect.poll(async () => [await received(0), await received(1)], POLL).toEqual(["zwave", "zigbee"]);
  });

  await step("/dev/net/tun opens", async () => {
    // This is the driver's own answer to a read before a tunnel is set up, which would take NET_ADMIN.
    expect(await node.pods.exec("tun", "cat <>/dev/net/tun || true")).toContain("File descriptor in bad state");
  });

  await step("a privileged container that asks for raw USB starts, and opens its device", async () => {
    await node.pods.remove("printer");
    const level = "pod-security.kubernetes.io/enforce=privileged";
    await node.cluster.kubectl(["label", "--overwrite", "namespace", "default", level]);
    const container = { ...asksFor("printer"), securityContext: { privileged: true } };
    await node.pods.create("privileged", container, { securityContext: { runAsUser: 0 } });
    expect((await openWithLibusb(node, "privileged")).opened).toEqual(["03f0:002a PRINTER1"]);
  });

  // This unplugs every gadget, so no later step has one.
  await step("NUT's running driver reads the UPS again after a replug in which another takes its address", async () => {
    const { guest, pods } = node;
    const container = await pods.running("ups");
    const nut = (script: string) => pods.exec("ups", `export NUT_CONFPATH=/dev/shm NUT_STATEPATH=/dev/shm\n${script}`);
    const serial = () => nut("upsc ups@127.0.0.1 device.serial 2>&1 || true");
    await nut(`
      cd /dev/shm
      printf '[ups]\\ndriver = usbhid-ups\\nport = auto\\n' >ups.conf
      echo 'LISTEN 127.0.0.1' >upsd.conf
      touch upsd.users
      /lib/nut/usbhid-ups -a ups -F >driver.log 2>&1 &
      /lib/nut/upsd -F >server.log 2>&1 &`);
    await expect.poll(serial, POLL).toMatch(/^UPS1$/m);

    await guest.gadgets.restartBuses();
    // The guard ends a container that has a number open which another device takes before the plugin has seen it go.
    await expect.poll(() => nut("cat /run/udev/data/* 2>/dev/null || true"), POLL).toBe("");
    await guest.gadgets.plug("other-ups", { ...GADGETS.ups, serial: "UPS2", port: 0 });
    expect(await guest.exec("cat /sys/bus/usb/devices/5-1/devnum /sys/bus/usb/devices/5-1/serial")).toBe("2\nUPS2\n");
    await expect.poll(serial, POLL).toContain("Data stale");

    await guest.gadgets.replug("ups", { port: 1 });
    await expect.poll(serial, POLL).toMatch(/^UPS1$/m);
    expect(await pods.running("ups")).toBe(container);
  });

  await step("plain aplay plays on its own sound card, which a path makes the first, and finds no other", async () => {
    // ALSA's mixer also needs the headset under the kernel's number.
    for (const [pod, cards] of Object.entries({ audio: ["card 0"], headset: ["card 0", "card 1"] })) {
      const listed = await node.pods.exec(pod, "aplay -l");
      expect(listed.match(/^card \d/gm)).toEqual(cards);
      expect(new Set(listed.match(/(?<=^card \d: )\S+/gm)).size).toBe(1);
      expect(await node.pods.exec(pod, "aplay -f dat -d 1 /dev/zero")).toContain("Playing raw data");
    }
  });
});
