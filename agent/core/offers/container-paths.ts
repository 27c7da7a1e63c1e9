import { basename, dirname } from "node:path";
import type { Offer } from "../config/offer.ts";
import { type SlottedFile, stemOf } from "./contents.ts";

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

/**
 * Where one container finds the files of its devices of one name. No path is given twice, nor one that is `taken`.
 * A companion's file is the exception: it is the same for every holder, and so keeps its paths.
 */
export function containerPaths(
  offer: Offer,
  devices: readonly { readonly key: string; readonly files: readonly SlottedFile[] }[],
  offers: readonly Offer[],
  taken: readonly string[] = [],
): PlacedFile[] {
  const all = devices.flatMap(({ key, files }) => files.map((file) => ({ key, file })));
  const own = all.filter(({ file }) => !file.companion);
  const shared = all.filter(({ file }) => file.companion);
  const used = new Set(taken);
  const target = offer.path && fileResembling(offer.path, own);
  const placed = own.map((entry) => place(entry, offer.name, offers, used, entry === target ? offer.path : undefined));

  const usedHere = new Set(placed.flatMap(({ paths }) => paths));
  const firsts = shared.filter(
    ({ file }, index) => shared.findIndex((other) => other.file.slot === file.slot) === index,
  );
  return [...placed, ...firsts.map((entry) => place(entry, entry.file.companion?.name ?? "", offers, usedHere))];
}

type UnplacedFile = Omit<PlacedFile, "paths">;

/** Adds the paths that it gives to `used`. */
function place(
  { key, file }: UnplacedFile,
  name: string,
  offers: readonly Offer[],
  used: Set<string>,
  extraPath?: string,
): PlacedFile {
  const paths = [
    ...(file.kind === "serial" || file.kind === "video" ? [numberedPath(name, offers, used)] : []),
    ...(file.kind === "serial" ? [] : [file.kind === "usb" ? rawUsbPath(file.companion?.id ?? key) : file.path]),
    ...(file.byId && Buffer.byteLength(basename(file.byId)) <= MAX_FILE_NAME ? [file.byId] : []),
    ...(extraPath ? [extraPath] : []),
  ];
  return { key, file, paths: paths.filter((path) => !used.has(path) && used.add(path)) };
}

/** The file that an offer's `path` is meant for: one with a name like it, or in its folder, or else the first. */
function fileResembling(path: string, files: readonly UnplacedFile[]): UnplacedFile | undefined {
  const ofFirstDevice = files.filter(({ key }) => key === files[0]?.key);
  // Only a serial or video file has another path to fall back on, if its kernel name goes to another file.
  const hasOnlyThisPath = ({ file }: UnplacedFile): boolean =>
    file.path === path && file.kind !== "serial" && file.kind !== "video";
  return (
    files.find(hasOnlyThisPath) ??
    ofFirstDevice.find(({ file }) => stemOf(file.path) === stemOf(path) && file.kind !== "usb") ??
    ofFirstDevice.find(({ file }) => dirname(path) !== "/dev" && dirname(file.path) === dirname(path)) ??
    files[0]
  );
}

/** The first free one of `meter`, `meter-1` and so on. It skips one that is an offer too, since a container may have both. */
function numberedPath(name: string, offers: readonly Offer[], used: ReadonlySet<string>): string {
  for (let count = 0; ; count++) {
    const numbered = count === 0 ? name : `${name}-${count}`;
    const isAnotherName =
      count > 0 && offers.some((other) => other.name === numbered || other.with?.includes(numbered));
    if (!isAnotherName && !used.has(`/dev/hwlabel/${numbered}`)) return `/dev/hwlabel/${numbered}`;
  }
}
