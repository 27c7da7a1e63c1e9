import { basename } from "node:path";
import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { recipe } from "../docs/recipes.ts";
import { bySerial, CLAIMS, request } from "../support/claims.ts";
import type { Gadget } from "../support/guest/gadgets.ts";
import { podLogs } from "../support/guest/kubelet.ts";
import { startNode, type TestNode } from "../support/guest/node.ts";
import { GADGETS } from "../support/guest/peripherals.ts";
import { comparable, parseUdevadm, startUdevd, udevDatabase } from "../support/guest/udevd.ts";
import { scenario } from "../support/scenario.ts";

const POLL = { timeout: 400_000, interval: 1000 };
const PROGRAMS = {
  debian: ["udev", "pcscd", "libccid", "python3-pyscard", "python3-serial", "python3-hid", "ffmpeg"],
  npm: ["zigbee2mqtt@2.14.1", "serialport@13.0.0"],
};
const NODE_MODULES = "/usr/local/node_modules";

// Each of these devices has a twin, which differs only in its serial, and which takes its number at the replug.
const RULES = [
  { name: "meter", match: { usb: "0403:6001", serial: "OWN" } },
  { name: "sensor", match: { usb: "1209:0002", serial: "OWN" } },
  { name: "speaker", match: { usb: "46f4:0002", serial: "OWN" } },
  { name: "reader", match: { usb: "08e6:4433", serial: "OWN" } },
  { name: "picture", match: { subsystem: "platform", name: "vivid.0" } },
  { name: "keys", match: { usb: "0627:0001" } },
];
const VALUES = {
  rules: RULES,
  offer: [
    ...recipe("zigbee2mqtt").values.offer,
    { name: "meter", shares: 4 },
    { name: "sensor", files: ["hidraw"] },
    "speaker",
    { name: "reader", files: ["usb"] },
    { name: "picture", files: ["video"] },
    { name: "keys", files: ["input"] },
  ],
};
const SENSOR: Gadget = { id: "1209:0002", manufacturer: "Müller & Söhne", product: "A/B\\C", functions: ["ups"] };
const ZBT2: Gadget = { id: "303a:831a", manufacturer: "Nabu Casa", product: "ZBT-2", functions: ["acm"] };

/** It keeps what udev knew at its first instruction, and all the events that it hears. */
const LISTENER = [
  ...["sh", "-c"],
  "udevadm info /dev/ttyUSB* >/dev/shm/first; exec udevadm monitor --udev --property >/dev/shm/events",
];
const OWN_UDEV_VOLUME = [
  { volumeMounts: [{ name: "udev", mountPath: "/run/udev" }] },
  { volumes: [{ name: "udev", emptyDir: {} }] },
];

let node: TestNode;

beforeAll(async () => {
  node = await startNode({ programs: PROGRAMS });
  const { guest, pods } = node;
  await guest.exec("modprobe -a snd_usb_audio evdev; modprobe vivid node_types=0x1");
  await node.plugSerial("meter", { port: "1", serial: "OWN" });
  await guest.plug("usb-audio", "speaker", { port: "2", serial: "OWN" });
  await guest.plug("usb-kbd", "keyboard", { port: "3", serial: "KEYBOARD" });
  await guest.plug("usb-mouse", "mouse", { port: "4", serial: "MOUSE" });
  await guest.plug("usb-ccid", "reader", { bus: "usb2.0", port: "1", serial: "OWN" });
  await guest.exec("until [ -e /dev/hidraw1 ]; do usleep 100000; done");
  await guest.gadgets.plug("sensor", { ...SENSOR, serial: "OWN" });
  await guest.gadgets.plug("zigbee", { ...ZBT2, serial: "OWN" });
  await node.install({ ...VALUES, plugin: {} });

  const resources = limits({ meter: 1, sensor: 1, speaker: 1, reader: 1, picture: 1, keys: 2 });
  const volumeMounts = [{ name: "pcscd", mountPath: "/run/pcscd" }];
  await pods.create(
    "lab",
    { resources, command: LISTENER, volumeMounts },
    { volumes: [{ name: "pcscd", emptyDir: {} }] },
  );
});
afterAll(() => node?.stop());
afterEach(async ({ task }) => {
  if (task.result?.state === "fail") console.error(await node.report(), await podLogs(node.guest, "default"));
});

function limits(counts: Record<string, number>) {
  return { limits: Object.fromEntries(Object.entries(counts).map(([name, count]) => [`hwlabel/${name}`, count])) };
}

const inLab = (script: string) => node.pods.exec("lab", script);
const python = (...lines: string[]) => inLab(`python3 - <<'END'\n${lines.join("\n")}\nEND`);

/** The events that a pod has heard, of which some programs' own work would cause more. */
async function heardBy(pod: string) {
  const events = parseUdevadm(await node.pods.exec(pod, "cat /dev/shm/events"));
  return events.map(({ ACTION, DEVPATH }) => `${ACTION} ${basename(DEVPATH)}`);
}

/** Waits until the pod has heard this since `change` began. Programs then get one try, as some take no more. */
async function hearing(pod: string, event: string, change: () => Promise<unknown>) {
  const before = (await heardBy(pod)).length;
  await change();
  await expect.poll(async () => (await heardBy(pod)).slice(before), POLL).toContain(event);
  return (await heardBy(pod)).slice(before);
}

/** The meter's twin takes its tty. */
async function replugMeter() {
  await node.unplugSerial("meter");
  await node.plugSerial("meter-twin", { port: "1", serial: "TWIN" });
  await node.plugSerial("meter", { port: "5", serial: "OWN" });
}

async function expectOwnVolume(pod: string) {
  expect(await node.pods.exec(pod, "touch /run/udev/mine; ls /run/udev; printf '' >/dev/hwlabel/meter")).toBe("mine\n");
  await node.pods.remove(pod);
}

scenario("unmodified programs find their devices, and find them again after a replug", async (step) => {
  const { guest, pods, cluster } = node;

  await step("a container has its records and the kernel's name from its first instruction", async () => {
    await expect.poll(() => inLab("cat /dev/shm/events"), POLL).toContain("monitor will print");
    const first = parseUdevadm(await inLab("cat /dev/shm/first"));
    expect(first).toMatchObject([{ DEVNAME: "/dev/ttyUSB0", ID_SERIAL_SHORT: "OWN" }]);
    await expect(inLab("touch /run/udev/data/mine")).rejects.toThrow("Read-only file system");
  });

  await step("it hears its stick leave and return, and nothing of the twin", async () => {
    expect(await hearing("lab", "add ttyUSB1", replugMeter)).toEqual([
      ...["remove ttyUSB0", "remove 1-1:1.0", "remove 1-1"],
      ...["add 1-5", "add 1-5:1.0", "add ttyUSB1"],
    ]);
  });

  await step("pyserial lists that stick alone, at a path that reaches it", async () => {
    const listed = await python(
      "import serial, serial.tools.list_ports",
      "for port in serial.tools.list_ports.comports():",
      "  print(port.device, port.vid, port.pid, port.serial_number)",
      "  serial.Serial(port.device).write(b'python')",
    );
    expect(listed).toBe(`/dev/ttyUSB1 ${0x0403} ${0x6001} OWN\n`);
    await expect.poll(() => guest.received("meter"), POLL).toBe("python");
  });

  await step("node-serialport lists it with its IDs, and knows none of the twin's", async () => {
    const script = `require("${NODE_MODULES}/serialport").SerialPort.list().then((all) => console.log("%j", all))`;
    const ports = JSON.parse(await inLab(`node -e '${script}'`)).filter(({ vendorId }) => vendorId);
    const pnpId = "usb-QEMU_QEMU_USB_SERIAL_OWN-if00-port0";
    expect(ports).toEqual([
      { path: "/dev/ttyUSB1", manufacturer: "QEMU", serialNumber: "OWN", pnpId, vendorId: "0403", productId: "6001" },
    ]);
    expect(guest.received("meter-twin")).toBe("");
  });

  await step("hidapi opens its device under the new name", async () => {
    await hearing("lab", "add hidraw3", async () => {
      await guest.gadgets.unplug("sensor");
      await guest.gadgets.plug("sensor-twin", { ...SENSOR, serial: "TWIN" });
      await guest.gadgets.replug("sensor");
    });
    const opened = await python(
      "import hidraw",
      "path, = {each['path'] for each in hidraw.enumerate(0x1209, 2) if each['serial_number'] == 'OWN'}",
      "device = hidraw.device()",
      "device.open_path(path)",
      "print(path.decode(), device.get_serial_number_string())",
    );
    expect(opened).toBe("/dev/hidraw3 OWN\n");
  });

  await step("plain aplay plays on its own card, which is no longer the first", async () => {
    expect(await inLab("aplay -f dat -d 1 /dev/zero")).toContain("Playing raw data");
    await hearing("lab", "change card1", async () => {
      await guest.unplug("speaker");
      await guest.exec("while [ -e /sys/class/sound/card0 ]; do usleep 100000; done");
      await guest.plug("usb-audio", "speaker-twin", { port: "2", serial: "TWIN" });
      await guest.exec("until [ -e /dev/snd/controlC0 ]; do usleep 100000; done");
      await guest.plug("usb-audio", "speaker", { port: "6", serial: "OWN" });
    });
    const running = "grep -l RUNNING /proc/asound/card*/pcm0p/sub0/status >>/run/playing";
    await guest.exec(`while :; do ${running} || true; usleep 300000; done >/dev/null 2>&1 & echo $! >/run/watcher`);
    const played = await inLab("aplay -f dat -d 2 /dev/zero").finally(() => guest.exec("kill $(cat /run/watcher)"));
    expect(played).toContain("Playing raw data");
    expect(await guest.exec("sort -u /run/playing")).toBe("/proc/asound/card1/pcm0p/sub0/status\n");
  });

  await step("ffmpeg records from its camera, by the offer's name, the kernel's and udev's", async () => {
    await hearing("lab", "add video1", async () => {
      await guest.exec("rmmod vivid");
      // The receiver's swradio0 takes the number 81:0.
      await guest.gadgets.plug("rtl-sdr", GADGETS["rtl-sdr"]);
      await expect.poll(() => guest.exec("cat /sys/dev/char/81:0/uevent"), POLL).toContain("swradio0");
      await guest.exec("modprobe vivid node_types=0x1 vid_cap_nr=1");
    });
    // No maintainer script has chosen a BLAS.
    const libraries = "LD_LIBRARY_PATH=$(echo /usr/lib/*/blas):$(echo /usr/lib/*/lapack)";
    const record = "-f v4l2 -input_format yuyv422 -video_size 320x180 -i /dev/video1 -frames 1 -c copy -f rawvideo -";
    expect(Number(await inLab(`${libraries} ffmpeg -loglevel fatal ${record} | wc -c`))).toBe(320 * 180 * 2);
    const paths = "/dev/hwlabel/picture /dev/video1 /dev/v4l/by-path/platform-vivid.0-video-index0";
    expect(await inLab(`stat -L -c %T ${paths}`)).toBe("1\n1\n1\n");
  });

  await step("pcscd takes its reader again, although the twin has its USB address", async () => {
    const readers = () => python("import smartcard.System", "print(smartcard.System.readers())");
    await inLab("pcscd --foreground >/dev/shm/pcscd 2>&1 &");
    await expect.poll(readers, POLL).toMatch(/^\['[^']*\(OWN\)[^']*'\]$/m);
    const address = await guest.exec("cat /sys/bus/usb/devices/3-1/dev");
    await guest.unplug("reader");
    await expect.poll(readers, POLL).toBe("[]\n");

    // A controller that starts again gives out its addresses from the first.
    await guest.exec(`
      controller=$(cat /sys/bus/usb/devices/usb3/serial)
      for action in unbind bind; do echo $controller >/sys/bus/pci/drivers/xhci_hcd/$action; done`);
    await guest.plug("usb-ccid", "reader-twin", { bus: "usb2.0", port: "1", serial: "TWIN" });
    await expect.poll(() => guest.exec(`cat /sys/dev/char/${address.trim()}/serial`), POLL).toBe("TWIN\n");
    await guest.plug("usb-ccid", "reader", { bus: "usb2.0", port: "2", serial: "OWN" });
    await expect.poll(readers, POLL).toMatch(/^\['[^']*\(OWN\)[^']*'\]$/m);
  });

  await step("Zigbee2MQTT finds its stick and its speed with no port set, before and after a replug", async () => {
    const fromNpm = (text: string) =>
      text.replace(
        /^( +)env:$/m,
        `$1command: [node, ${NODE_MODULES}/zigbee2mqtt/index.js]\n$&\n$1  - {name: ZIGBEE2MQTT_DATA, value: /app/data}`,
      );
    const expectReset = async (tty: string) => {
      const before = await guest.gadgets.received("zigbee");
      // The frame that resets an Ember radio ends with a tilde. No radio answers it here, so the app ends and starts again.
      await expect.poll(async () => (await guest.gadgets.received("zigbee")).slice(before.length), POLL).toContain("~");
      expect(await guest.exec(`stty -a -F ${tty}`)).toMatch(/speed 460800 baud.* crtscts/s);
    };
    await node.applyExample("zigbee2mqtt.yaml", fromNpm);
    await expectReset("/dev/ttyACM0");

    await guest.gadgets.unplug("zigbee");
    // A tty's number is free only once the app has closed it.
    await expect.poll(() => guest.exec("ls -l /proc/[0-9]*/fd/ 2>/dev/null || true"), POLL).not.toContain("ttyACM0");
    await guest.gadgets.plug("zigbee-twin", { ...ZBT2, serial: "TWIN" });
    await guest.gadgets.replug("zigbee");
    const tty = await guest.exec("basename /sys/devices/platform/dummy_hcd.1/usb*/*-1/*:1.0/tty/*");
    expect(tty).not.toBe("ttyACM0\n");
    await expectReset(`/dev/${tty.trim()}`);
    expect(await guest.gadgets.received("zigbee-twin")).toBe("");
    await cluster.kubectl(["delete", "deployment/zigbee2mqtt"]);
  });

  await step("a pod's own volume at /run/udev wins", async () => {
    const [mount, volume] = OWN_UDEV_VOLUME;
    await pods.create("own-volume", { resources: limits({ meter: 1 }), ...mount }, volume);
    await expectOwnVolume("own-volume");
  });

  await step("a hostNetwork pod keeps its stick, and nothing is sent to the host's listeners", async () => {
    await cluster.kubectl([
      "label",
      "--overwrite",
      "namespace",
      "default",
      "pod-security.kubernetes.io/enforce=privileged",
    ]);
    await pods.create("host-network", { resources: limits({ meter: 1 }), command: LISTENER }, { hostNetwork: true });
    await expect.poll(() => pods.exec("host-network", "cat /dev/shm/events"), POLL).toContain("monitor will print");
    await hearing("lab", "add ttyUSB1", async () => {
      await node.unplugSerial("meter");
      await node.plugSerial("meter", { port: "5", serial: "OWN" });
    });
    expect(await pods.exec("host-network", "udevadm info /dev/hwlabel/meter")).toContain("ID_SERIAL_SHORT=OWN");
    expect(await heardBy("host-network")).toEqual([]);
    await pods.remove("host-network");
  });

  await step("the records are those of a real udevd, and of the container's own devices alone", async () => {
    const inPod = parseUdevadm(await inLab("udevadm info --export-db")).filter((each) => each.USEC_INITIALIZED);
    const files = inPod.map(({ DEVNAME }) => DEVNAME).filter((name) => name && !name.startsWith("/dev/bus/usb"));
    expect(files.map((name) => name.replace(/(event|mouse)\d+/, "$1")).sort()).toEqual([
      ...["/dev/hidraw3", "/dev/input/event", "/dev/input/event", "/dev/input/mouse"],
      ...["/dev/snd/controlC1", "/dev/snd/pcmC1D0p", "/dev/snd/timer", "/dev/ttyUSB1", "/dev/video1"],
    ]);
    expect(inPod.map(({ ID_SERIAL_SHORT }) => ID_SERIAL_SHORT)).not.toContain("TWIN");

    await startUdevd(guest);
    const onHost = new Map((await udevDatabase(guest)).map((each) => [each.DEVPATH, each]));
    expect(inPod.map(comparable)).toEqual(inPod.map(({ DEVPATH }) => comparable(onHost.get(DEVPATH))));
    const links = inPod.flatMap(({ DEVLINKS }) => DEVLINKS ?? []).join(" ");
    await inLab(`stat -L ${links}`);
    await pods.remove("lab");
  });

  await step("a claim's container has the same, and a pod's own volume wins there too", async () => {
    await node.install({ ...VALUES, plugin: { api: "dra" } });
    const spec = { devices: { requests: [request("meter", "meter", bySerial("OWN"))] } };
    await cluster.request("POST", CLAIMS, { metadata: { name: "meter" }, spec });
    const resourceClaims = [{ name: "meter", resourceClaimName: "meter" }];
    const resources = { claims: [{ name: "meter" }] };
    const [mount, volume] = OWN_UDEV_VOLUME;
    await pods.create("claimant", { resources, command: LISTENER }, { resourceClaims });
    await pods.create("own-volume", { resources, ...mount }, { resourceClaims, ...volume });
    await expectOwnVolume("own-volume");

    await expect.poll(() => pods.exec("claimant", "cat /dev/shm/events"), POLL).toContain("monitor will print");
    const first = parseUdevadm(await pods.exec("claimant", "cat /dev/shm/first"));
    expect(first).toMatchObject([{ DEVNAME: "/dev/ttyUSB1", ID_SERIAL_SHORT: "OWN" }]);
    await hearing("claimant", "add ttyUSB0", async () => {
      await node.unplugSerial("meter", "meter-twin");
      await node.plugSerial("meter", { port: "5", serial: "OWN" });
      await node.plugSerial("meter-twin", { port: "1", serial: "TWIN" });
    });
    expect(await pods.exec("claimant", "ls /dev/ttyUSB*; printf claim >/dev/ttyUSB0")).toBe("/dev/ttyUSB0\n");
    await expect.poll(() => guest.received("meter"), POLL).toBe("pythonclaim");
  });

  await step("what pods mount from an earlier plugin's folders has the label that SELinux lets them read", async () => {
    const labelOf = (path: string) =>
      guest.exec(`python3 -c 'import os; print(os.getxattr("/run/hwlabel/${path}", "security.selinux").decode())'`);
    for (const path of ["udev/shared/data", "udev/records", "raw-usb/buses/001/001"])
      expect(await labelOf(path)).toContain("system_u:object_r:container_file_t:s0");
  });
});
