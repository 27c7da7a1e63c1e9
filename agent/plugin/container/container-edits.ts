import type { Offer } from "../../core/config/offer.ts";
import type { Sysfs } from "../../core/devices/sysfs.ts";
import { containerPaths, type PlacedFile } from "../../core/offers/container-paths.ts";
import type { OfferedDevice } from "../discovery/device-registry.ts";
import { type DeviceNodes, type Permanence, permanenceOf } from "./device-nodes.ts";
import { witnessOf } from "./links.ts";

export interface Mount {
  readonly hostPath: string;
  readonly containerPath: string;
}

export interface ContainerDevice extends Mount {
  /** `c188:0` */
  readonly number: string;
  /** A folder of sysfs that disappears when the device is unplugged, and does not come back at a replug. */
  readonly witness?: string;
  readonly permanence: Permanence;
  /** The key of its device, or the ID of the companion that it belongs to. */
  readonly owner: string;
  /** The kernel's name, for a kind of file whose fixed paths may lack it: a serial port's, or a sound card's. */
  readonly kernelName?: string;
}

/** What a container gets. The mounts are read-only. */
export interface ContainerEdits {
  readonly devices: readonly ContainerDevice[];
  readonly mounts: readonly Mount[];
}

/** Where a new container has the files of these devices. */
export function placeFiles(devices: readonly OfferedDevice[], offers: readonly Offer[]): PlacedFile[] {
  return offers.flatMap((offer) => {
    const ofOffer = devices.filter((device) => device.offer.name === offer.name);
    return containerPaths(offer, ofOffer, offers);
  });
}

export function containerEdits(
  placed: readonly PlacedFile[],
  devices: readonly OfferedDevice[],
  sysfs: Sysfs | undefined,
  nodes: DeviceNodes,
): ContainerEdits {
  return {
    devices: placed.flatMap(({ key, file, paths }) => {
      const contents = devices.find((device) => device.key === key)?.contents;
      const source = file.companion ?? contents;
      return paths.map((containerPath) => ({
        hostPath: nodes.hostPath(key, file.slot),
        containerPath,
        number: file.number,
        witness: source && sysfs && witnessOf(sysfs, source, file.folder),
        permanence: source ? permanenceOf(source, file) : "removable",
        owner: file.companion?.id ?? key,
        kernelName: file.kind === "serial" || file.kind === "sound" ? file.path : undefined,
      }));
    }),
    mounts: nodes.rawUsb.mountsFor(
      placed.filter(({ file }) => file.kind === "usb").map(({ key, file }) => file.companion?.id ?? key),
    ),
  };
}
