import type { Gadget } from "./gadgets.ts";
import type { Guest, GuestOptions } from "./guest.ts";

// The devices that test/system/programs.test.ts opens with real programs, and that record-sysfs.ts records.

/** Like a PC's own GPU, virtio-gpu has a card node, a render node and the console's framebuffer. */
export const WITH_GPU: GuestOptions = { builtIn: ["virtio-gpu-pci,addr=10"] };

/** They are plugged in this order, each into a bus of its own. */
export const GADGETS = {
  ups: { id: "051d:0002", manufacturer: "APC", product: "Back-UPS", serial: "UPS1", functions: ["ups"] },
  "rtl-sdr": {
    id: "0bda:2838",
    manufacturer: "Realtek",
    product: "RTL2838UHIDIR",
    serial: "00000001",
    functions: ["rtl2832u"],
  },
  printer: { id: "03f0:002a", manufacturer: "Maker", product: "Laser", serial: "PRINTER1", functions: ["printer"] },
  "two-radios": {
    id: "10c4:8a2a",
    manufacturer: "Silicon Labs",
    product: "HubZ Smart Home Controller",
    serial: "RADIOS1",
    functions: ["serial", "serial"],
  },
  "keyboard-and-disk": { id: "1209:0001", serial: "PRIVATE1", functions: ["keyboard", "disk"] },
} satisfies Record<string, Gadget>;

/** Resolves once all their files exist. The guest must have been started `WITH_GPU`. */
export async function plugPeripherals(guest: Guest) {
  await guest.plug("usb-audio", "speaker", { port: "1", serial: "SPEAKER1" });
  await guest.exec("modprobe -a virtio_gpu snd_usb_audio tun fuse; modprobe vivid node_types=0x1");
  for (const [name, gadget] of Object.entries(GADGETS)) await guest.gadgets.plug(name, gadget);
  await guest.exec("for file in fb0 snd/controlC0 sda; do until [ -e /dev/$file ]; do usleep 100000; done; done");
}
