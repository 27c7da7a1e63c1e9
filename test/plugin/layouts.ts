// Hardware that the test guest cannot emulate. No layout here is recorded: each follows the source that it names,
// which is that of Linux 6.12 unless it says otherwise.

import { join } from "node:path";
import { file, type Machine, type Stick, serialPort } from "./machine.ts";

const virtual = (machine: Machine, subsystem: string, major: number, ...names: string[]) =>
  machine.addFiles(
    {},
    "devices/virtual",
    names.map((name) => file(subsystem, major, name)),
  );

export const twoRadios = (): Stick => ({
  id: "10c4:8a2a",
  serial: "C0F003D3",
  interfaces: [0, 1].map(() => ({ class: "ff", driver: "cp210x", files: [serialPort()] })),
});

const adapter = (number: number, frontends: number) =>
  ["demux0", "dvr0", "net0", ...Array.from({ length: frontends }, (_, index) => `frontend${index}`)].map((name) =>
    file("dvb", 212, `dvb/adapter${number}/${name}`, `dvb/dvb${number}.${name}`),
  );

/** dvb_usb_core.c makes the USB device, not an interface, the parent of the adapter, the remote control and the I2C bus. */
export function rtl2832u(machine: Machine, id = "0bda:2838", frontends = 1) {
  const stick = { id, serial: "00000001", interfaces: [{ class: "ff", driver: "dvb_usb_rtl28xxu" }, { class: "ff" }] };
  machine.plug(stick, "0/1");
  machine.addFiles(stick, machine.whereIs(stick).folder, [
    ...adapter(0, frontends),
    file("input", 13, "input/event#", "rc/rc0/input9/event#"),
    file("lirc", 250, "lirc#", "rc/rc0/lirc#"),
  ]);
}

function pciCard(machine: Machine, address: string, id: string, code: string, driver: string, files = []) {
  machine.sysfs.write(`bus/pci/drivers/${driver}`, {});
  machine.sysfs.plugPci(address, { id, class: code, driver });
  machine.sysfs.link(`devices/pci/${address}/subsystem`, "bus/pci");
  machine.addFiles({}, `devices/pci/${address}`, files);
}

/** dvbdev.c puts the files of all of a card's adapters side by side. */
export function twinTunerCard(machine: Machine) {
  pciCard(machine, "0000:02:00.0", "14f1:8852", "0400", "cx23885", [...adapter(0, 2), ...adapter(1, 1)]);
}

/** linux/pcie/src/pcie.c of hailort-drivers, which gives the node a parent from version 4.23. */
export function hailo(machine: Machine, address: string, hasParent: boolean) {
  const node = { ...file("hailo_chardev", 510, "hailo#"), attributes: { board_location: address } };
  pciCard(machine, address, "1e60:2864", "0b40", "hailo", hasParent ? [node] : []);
  if (hasParent) machine.sysfs.link(`devices/pci/${address}/hailo_chardev/hailo0/device`, `devices/pci/${address}`);
  else machine.addFiles({}, "devices/virtual", [node]);
}

/** gpiolib.c lists a chip on the bus by its index, and gpiolib-sysfs.c in the class by its first line. */
export function gpioChip(machine: Machine, index: number, base: number, label: string) {
  const [{ sysfs }, parent] = [machine, `devices/platform/${label}`];
  const chip = `${parent}/gpiochip${index}`;
  sysfs.write(chip, { dev: `254:${index}`, uevent: `DEVNAME=gpiochip${index}` });
  sysfs.link(`bus/gpio/devices/gpiochip${index}`, chip);
  sysfs.link(`${chip}/subsystem`, "bus/gpio");
  sysfs.write(`${parent}/gpio/gpiochip${base}`, { label });
  sysfs.link(`${parent}/gpio/gpiochip${base}/device`, parent);
  sysfs.link(`class/gpio/gpiochip${base}`, `${parent}/gpio/gpiochip${base}`);
}

const i2cBus = (below = ".", number: number | "#" = "#") =>
  file("i2c-dev", 89, `i2c-${number}`, join(below, `i2c-${number}/i2c-dev/i2c-${number}`));

/** The card, render node, frame buffer and I2C bus of a GPU all have its PCI device for a parent. */
export function gpu(machine: Machine, id: string, driver: string, { index = 0, code = "0300", display = false } = {}) {
  const drm = [`card${index}`, `renderD${128 + index}`].map((name) => file("drm", 226, `dri/${name}`));
  const aux = file("drm_dp_aux_dev", 239, "drm_dp_aux#", `drm/card${index}/card${index}-DP-1/drm_dp_aux#`);
  const monitor = [file("graphics", 29, "fb#"), i2cBus(), aux];
  pciCard(machine, `0000:0${index + 3}:00.0`, id, code, driver, [...drm, ...(display ? monitor : [])]);
}

export function vfioCard(machine: Machine) {
  pciCard(machine, "0000:03:00.0", "10de:2204", "0300", "vfio-pci");
}

/** kfd_chardev.c */
export const kfd = (machine: Machine) => virtual(machine, "kfd", 235, "kfd");

/** tun.c, fs/fuse/dev.c, kvm_main.c and uinput.c each register a misc device. */
export const miscDevices = (machine: Machine) => virtual(machine, "misc", 10, "net/tun", "fuse", "kvm", "uinput");

/** dma-heap.c, and the class and file names in mpp_service.c of Rockchip's kernel. The place of rga is assumed. */
export function rockchip(machine: Machine) {
  machine.addFiles({}, "devices/platform/mpp-srv", [file("mpp_class", 241, "mpp_service")]);
  virtual(machine, "misc", 10, "rga");
  virtual(machine, "dma_heap", 251, "dma_heap/system", "dma_heap/cma");
}

export const usbDisk = (): Stick => ({
  id: "0781:5581",
  serial: "4C5300011",
  interfaces: [
    { class: "08", driver: "usb-storage", files: [file("block", 8, "sda"), file("scsi_generic", 21, "sg#")] },
  ],
});

/** hid-input.c and hidraw.c put both files below the HID device. */
export const keyboard = (): Stick => ({
  id: "046d:c31c",
  interfaces: [
    {
      class: "03",
      protocol: "01",
      driver: "usbhid",
      files: [
        file("hidraw", 245, "hidraw#", "0003:046D:C31C.0001/hidraw/hidraw#"),
        file("input", 13, "input/event#", "0003:046D:C31C.0001/input/input5/event#"),
      ],
    },
  ],
});

const hidraw = (device: string) => file("hidraw", 245, "hidraw#", `${device}/hidraw/hidraw#`);
/** hiddev.c makes the interface the parent, and not the HID device. */
const hiddev = () => file("usbmisc", 180, "usb/hiddev#");

export const ups = (): Stick => ({
  id: "0764:0601",
  interfaces: [{ class: "03", driver: "usbhid", files: [hidraw("0003:0764:0601.0001"), hiddev()] }],
});

/** It types one-time passwords as a keyboard, speaks FIDO over HID, and is a smart card that no kernel driver serves. */
export const securityKey = (): Stick => ({
  id: "1050:0407",
  interfaces: [
    keyboard().interfaces[0],
    { class: "03", driver: "usbhid", files: [hidraw("0003:1050:0407.0002"), hiddev()] },
    { class: "0b" },
  ],
});

/** hid-logitech-dj.c makes each paired device a child of the receiver's HID device, whose reports carry theirs. */
export const wirelessReceiver = (): Stick => ({
  id: "046d:c52b",
  interfaces: [
    {
      class: "03",
      driver: "usbhid",
      files: [
        hidraw("0003:046D:C52B.0003"),
        hiddev(),
        file("input", 13, "input/event#", "0003:046D:C52B.0003/0003:046D:4023.0004/input/input7/event#"),
      ],
    },
  ],
});

/** hid-mcp2221.c puts the I2C bus below the HID device. */
export const i2cBridge = (bus = 7): Stick => ({
  id: "04d8:00dd",
  interfaces: [
    { class: "02", subclass: "02", protocol: "01", driver: "cdc_acm", files: [file("tty", 166, "ttyACM#")] },
    { class: "0a", driver: "cdc_acm" },
    { class: "03", driver: "usbhid", files: [hidraw("0003:04D8:00DD.0001"), i2cBus("0003:04D8:00DD.0001", bus)] },
  ],
});

export const modem = (): Stick => ({
  id: "2c7c:0125",
  interfaces: [
    ...[0, 1, 2, 3].map(() => ({ class: "ff", driver: "option", files: [serialPort()] })),
    { class: "ff", driver: "qmi_wwan", files: [file("usbmisc", 180, "cdc-wdm#")], folders: ["net"] },
  ],
});

/** MTP, a modem's two interfaces, and ADB. */
export const phone = (): Stick => ({
  id: "04e8:6860",
  interfaces: [
    { class: "06", subclass: "01", protocol: "01" },
    ...i2cBridge().interfaces.slice(0, 2),
    { class: "ff", subclass: "42", protocol: "01" },
  ],
});

/** A pod's sysfs hides the node's network interfaces, and leaves their folder empty. */
export const ethernetAdapter = (): Stick => ({
  id: "0bda:8153",
  interfaces: [{ class: "ff", driver: "r8152", folders: ["net"] }],
});

export const canAdapter = (): Stick => ({
  id: "1d50:606f",
  interfaces: [{ class: "ff", driver: "gs_usb", folders: ["net"] }, { class: "fe" }],
});

export const bluetoothAdapter = (): Stick => ({
  id: "0b05:190e",
  interfaces: [{ class: "e0", subclass: "01", protocol: "01", driver: "btusb", folders: ["bluetooth/hci0"] }],
});

export const videoNode = (index: number, name = "video#") => ({
  ...file("video4linux", 81, name),
  attributes: { index: `${index}` },
});

export const soundCard = (card: number, ...pcms: string[]) =>
  [`controlC${card}`, ...pcms.map((pcm) => `pcmC${card}${pcm}`)].map((name) =>
    file("sound", 116, `snd/${name}`, `sound/card${card}/${name}`),
  );

/** sound/core/timer.c */
export const alsaTimer = (machine: Machine) => virtual(machine, "sound", 116, "snd/timer");

export const webcam = (card = 1): Stick => ({
  id: "045e:0779",
  interfaces: [
    {
      class: "0e",
      subclass: "01",
      driver: "uvcvideo",
      files: [
        videoNode(0),
        videoNode(1),
        file("media", 240, "media#", "media#"),
        file("input", 13, "input/event#", "input/input5/event#"),
      ],
    },
    { class: "0e", subclass: "02", driver: "uvcvideo" },
    { class: "01", subclass: "01", driver: "snd-usb-audio", files: soundCard(card, "D0c") },
    { class: "01", subclass: "02", driver: "snd-usb-audio" },
  ],
});

/** The node's own disk and an optical drive. sd.c, sr.c, sg.c and bsg.c all make the SCSI device the parent. */
export function sataController(machine: Machine) {
  const drive = (host: number, disk: string, partitions: string[]) => {
    const device = `ata${host + 1}/host${host}/target${host}:0:0/${host}:0:0:0`;
    return [
      file("scsi_generic", 21, "sg#", `${device}/scsi_generic/sg#`),
      file("bsg", 247, `bsg/${host}:0:0:0`, `${device}/bsg/${host}:0:0:0`),
      file("block", 8, disk, `${device}/block/${disk}`),
      ...partitions.map((name) => file("block", 8, name, `${device}/block/${disk}/${name}`)),
    ];
  };
  const files = [...drive(0, "sda", ["sda1", "sda2"]), ...drive(1, "sr0", [])];
  pciCard(machine, "0000:00:17.0", "8086:a352", "010601", "ahci", files);
}

/**
 * A Raspberry Pi's codec and ISP, in its own kernel. `index` counts within a v4l2_device, and the codec has one of those
 * for each node, and the ISP two.
 */
export function piVideo(machine: Machine) {
  const nodes = {
    "bcm2835-codec": [10, 11, 12, 18, 31].map((number) => videoNode(0, `video${number}`)),
    "bcm2835-isp": [13, 14, 15, 16, 20, 21, 22, 23].map((number, at) => videoNode(at % 4, `video${number}`)),
  };
  for (const [name, files] of Object.entries(nodes)) {
    const folder = `devices/platform/soc/fe00b840.mailbox/${name}`;
    machine.addFiles({}, folder, files);
    machine.sysfs.link(`bus/platform/devices/${name}`, folder);
  }
}

/** Bluetooth as hciattach makes it, below the UART's tty, and the HDMI port's CEC adapter. */
export function piBoard(machine: Machine) {
  const { sysfs } = machine;
  const uart = "devices/platform/soc/fe201000.serial";
  const hci = `${uart}/tty/ttyAMA0/hci0`;
  machine.addFiles({}, uart, [file("tty", 204, "ttyAMA0")]);
  sysfs.write("bus/amba/drivers/uart-pl011", {});
  sysfs.link(`${uart}/driver`, "bus/amba/drivers/uart-pl011");
  sysfs.link(`${uart}/tty/ttyAMA0/device`, uart);
  sysfs.link(`${hci}/device`, `${uart}/tty/ttyAMA0`);
  sysfs.link("class/bluetooth/hci0", hci);

  const cec = "devices/platform/soc/fef00700.hdmi/cec0";
  sysfs.write(cec, { dev: "249:0", uevent: "DEVNAME=cec0" });
  sysfs.link(`${cec}/subsystem`, "bus/cec");
  sysfs.link("bus/cec/devices/cec0", cec);
}

export function amdNpu(machine: Machine) {
  pciCard(machine, "0000:c2:00.1", "1022:17f0", "1180", "amdxdna", [file("accel", 261, "accel/accel#")]);
}

/** Files through which a pod could take over the node, or its console. */
export function nodeControls(machine: Machine) {
  machine.addFiles({}, "devices/platform/serial8250", [file("tty", 4, "ttyS0")]);
  virtual(machine, "tty", 229, "hvc0");
  machine.addFiles({}, "devices/platform/efi-framebuffer.0", [file("graphics", 29, "fb0")]);
  virtual(machine, "misc", 10, "watchdog");
  machine.addFiles({}, "devices/platform/ipmi_si.0", [file("ipmi", 238, "ipmi0")]);
  machine.addFiles({}, "devices/platform/i2c_designware.0", [i2cBus()]);
}
