import type { Guest } from "./guest.ts";

// From docs/reference/labels.md, and on purpose not imported from the agent.
const USB_CLASSES: Record<number, string> = {
  1: "audio",
  2: "communications",
  3: "hid",
  6: "imaging",
  7: "printer",
  8: "storage",
  11: "smartcard",
  14: "video",
  224: "wireless",
};
const HUB = 9;
const LABELLED_PCI_CLASS = /^(02|03|0108|0400|0480|0b40|12)/;

/** The ID, count and class labels that follow from what the guest's own lsusb and lspci print. */
export async function labelsByLsusbAndLspci(guest: Guest) {
  const labels: Record<string, string> = {};
  const count = (key: string) => {
    labels[key] = "true";
    labels[`${key}.count`] = String(Number(labels[`${key}.count`] ?? 0) + 1);
  };
  const lsusb = await guest.exec("lsusb -v 2>/dev/null");
  for (const [, vendor, product, details] of lsusb.matchAll(/^Bus .* ID (\w{4}):(\w{4})(.*(?:\n(?!Bus ).*)*)/gm)) {
    const classes = [...details.matchAll(/b(?:Device|Interface)Class +(\d+)/g)].map(([, code]) => Number(code));
    if (classes[0] === HUB) continue;
    count(`hwlabel/usb.${vendor}.${product}`);
    for (const code of classes) if (USB_CLASSES[code]) labels[`hwlabel/usb.class.${USB_CLASSES[code]}`] = "true";
  }
  const lspci = await guest.exec("lspci -n");
  for (const [, pciClass, vendor, product] of lspci.matchAll(/^\S+ (\w{4}): (\w{4}):(\w{4})/gm)) {
    if (!LABELLED_PCI_CLASS.test(pciClass)) continue;
    count(`hwlabel/pci.${vendor}.${product}`);
    labels[`hwlabel/pci.class.${pciClass}.${vendor}`] = "true";
  }
  return labels;
}
