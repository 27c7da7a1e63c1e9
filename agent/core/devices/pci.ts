import type { PciDevice, Scan } from "./device.ts";
import { optionalHex, readEachDevice, requiredHex } from "./each-device.ts";
import type { Sysfs } from "./sysfs.ts";

export const PCI_DEVICES = "bus/pci/devices";

/** Never reads `config`, which would wake a sleeping GPU. */
export function scanPci(sysfs: Sysfs, unchanged: ReadonlyMap<string, PciDevice>): Promise<Scan<PciDevice>> {
  return readEachDevice(sysfs, PCI_DEVICES, sysfs.list(PCI_DEVICES) ?? [], {
    source: { bus: "pci" },
    read: (port) => unchanged.get(port) ?? readFunction(sysfs, port),
  });
}

function readFunction(sysfs: Sysfs, port: string): PciDevice {
  const folder = `${PCI_DEVICES}/${port}`;
  const entries = sysfs.list(folder) ?? [];
  const driver = entries.includes("driver") ? sysfs.linkName(`${folder}/driver`) : undefined;
  return {
    bus: "pci",
    vendorId: requiredHex(sysfs, `${folder}/vendor`, 4),
    productId: requiredHex(sysfs, `${folder}/device`, 4),
    class: requiredHex(sysfs, `${folder}/class`, 6),
    subsystemVendorId: optionalHex(sysfs, `${folder}/subsystem_vendor`, 4),
    subsystemProductId: optionalHex(sysfs, `${folder}/subsystem_device`, 4),
    port,
    virtualFunction: entries.includes("physfn"),
    sriovTotalVfs: entries.includes("sriov_totalvfs") ? sysfs.attribute(`${folder}/sriov_totalvfs`) : undefined,
    drivers: driver ? [driver] : [],
    deviceFiles: [],
  };
}
