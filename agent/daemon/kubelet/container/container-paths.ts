import { basename } from "node:path";
import type { Offer } from "../../../config/offer.ts";
import type { SlottedFile } from "../discovery/contents.ts";

export interface PlacedFile {
  readonly key: string;
  readonly file: SlottedFile;
  readonly paths: readonly string[];
}

const MAX_FILE_NAME = 255;

/** Where a container has the device that /dev/bus/usb/BBB/DDD links to. Those numbers change, and a pod's paths cannot. */
export function rawUsbPath(key: string): string {
  return `/dev/hwlabel/.usb/${key}`;
}

/** Where one container finds the files of its devices of one name. No path is given twice, nor one that is `taken`. */
export function containerPaths(
  offer: Offer,
  devices: readonly { readonly key: string; readonly files: readonly SlottedFile[] }[],
  offers: readonly Offer[],
  taken: readonly string[] = [],
): PlacedFile[] {
  const used = new Set(taken);
  const numbered = numberedPaths(offer, offers, used);
  return devices
    .flatMap(({ key, files }) => files.map((file) => ({ key, file })))
    .map(({ key, file }, index) => {
      const paths = [
        ...(file.kind === "serial" || file.kind === "video" ? [numbered.next().value] : []),
        ...(file.kind === "serial" ? [] : [file.kind === "usb" ? rawUsbPath(key) : file.path]),
        ...(file.byId && Buffer.byteLength(basename(file.byId)) <= MAX_FILE_NAME ? [file.byId] : []),
        ...(index === 0 && offer.path ? [offer.path] : []),
      ];
      return { key, file, paths: paths.filter((path) => !used.has(path) && used.add(path)) };
    });
}

/** Leaves out `meter-1` where that is an offer too, since one container may have both. */
function* numberedPaths(
  { name }: Offer,
  offers: readonly Offer[],
  used: ReadonlySet<string>,
): Generator<string, never> {
  for (let count = 0; ; count++) {
    const numbered = count === 0 ? name : `${name}-${count}`;
    const isAnotherOffer = count > 0 && offers.some((other) => other.name === numbered);
    if (!isAnotherOffer && !used.has(`/dev/hwlabel/${numbered}`)) yield `/dev/hwlabel/${numbered}`;
  }
}
