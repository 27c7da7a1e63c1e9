// Hardware that the test guest cannot emulate. No layout here is recorded: each follows the source that it names,
// which is that of Linux 6.12 unless it says otherwise.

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

/** The card, render node, frame buffer and I2C bus of a GPU all have its PCI device for a parent. */
export function gpu(machine: Machine, id: string, driver: string, { index = 0, code = "0300", display = false } = {}) {
  const drm = [`card${index}`, `renderD${128 + index}`].map((name) => file("drm", 226, `dri/${name}`));
  const monitor = [file("graphics", 29, "fb#"), file("i2c-dev", 89, "i2c-#", "i2c-#/i2c-dev/i2c-#")];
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
