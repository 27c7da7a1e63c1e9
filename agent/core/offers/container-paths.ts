import { basename, dirname } from "node:path";
import type { Offer } from "../config/offer.ts";
import { type SlottedFile, stemOf } from "./contents.ts";

export interface PlacedFile {
  readonly key: string;
  readonly file: SlottedFile;
  readonly paths: readonly string[];
}

export interface NewlyPlacedFile extends PlacedFile {
  /** The paths that still suit the file after the kernel has numbered it anew, which its present name does not. */
  readonly lastingPaths: readonly string[];
}

type UnplacedFile = Omit<PlacedFile, "paths">;

const MAX_FILE_NAME = 255;
/** The `1` of /dev/snd/controlC1 and /dev/snd/pcmC1D0p. */
const CARD_NUMBER = /(?<=^\/dev\/snd\/[a-z]+C)\d+/;

/** Where a container has the device that /dev/bus/usb/BBB/DDD links to. Those numbers change, and a pod's paths cannot. */
export function rawUsbPath(key: string): string {
  return `/dev/hwlabel/.usb/${key}`;
}

/**
 * Where one container finds the files of its devices of one name. Each file gets a path. None is given twice, nor one
 * that is `taken`. A companion's file is the exception: it is the same for every holder, and so keeps its paths.
 */
export function containerPaths(
  offer: Offer,
  devices: readonly { readonly key: string; readonly files: readonly SlottedFile[] }[],
  offers: readonly Offer[],
  taken: readonly string[] = [],
): NewlyPlacedFile[] {
  const own: UnplacedFile[] = [];
  const shared = new Map<string, UnplacedFile>();
  for (const { key, files } of devices) {
    for (const file of files) {
      if (!file.companion) own.push({ key, file });
      else if (!shared.has(file.slot)) shared.set(file.slot, { key, file });
    }
  }
  const path = offer.path && !isTaken(offer.path, taken) ? offer.path : undefined;
  const placed = place(own, { ...offer, path }, offers, taken);
  const ownPaths = placed.flatMap(({ paths }) => paths);
  return [...placed, ...place([...shared.values()], { name: offer.name }, offers, ownPaths)];
}

/** The file that an offer's `path` is meant for: one with that name or one like it, one in its folder, or the first. */
export function fileForPath(
  path: string,
  files: readonly SlottedFile[],
  ofOtherDevices: readonly SlottedFile[] = [],
): SlottedFile | undefined {
  // Serial ports and cameras are numbered as they are plugged in, so having the name just now means nothing.
  const isNamed = (file: SlottedFile): boolean =>
    file.byId === path || file.byPath === path || (file.path === path && !hasNumberedPath(file));
  return (
    [...files, ...ofOtherDevices].find(isNamed) ??
    files.find((file) => stemOf(file.path) === stemOf(path) && file.kind !== "usb") ??
    files.find((file) => dirname(path) !== "/dev" && dirname(file.path) === dirname(path)) ??
    files[0]
  );
}

function place(
  entries: readonly UnplacedFile[],
  { name, path }: Pick<Offer, "name" | "path">,
  offers: readonly Offer[],
  taken: readonly string[],
): NewlyPlacedFile[] {
  const files = entries.map(({ file }) => file);
  const ofFirstDevice = entries.filter(({ key }) => key === entries[0]?.key).map(({ file }) => file);
  const target = path === undefined ? undefined : fileForPath(path, ofFirstDevice, files);
  const used = new Set(path === undefined ? taken : [...taken, path]);
  const cardNumbers = fixedCardNumbers(files, used, target && path ? { file: target, path } : undefined);

  return entries.map(({ key, file }) => {
    const nextNumbered = (): string => numberedPath(file.companion?.name ?? name, offers, used);
    const cardNumber = cardNumbers.get(cardNumberOf(file.path));
    const wanted = hasNumberedPath(file) ? [nextNumbered()] : [];
    if (file.kind === "usb") wanted.push(rawUsbPath(file.companion?.id ?? key));
    else if (cardNumber !== undefined) wanted.push(file.path.replace(CARD_NUMBER, cardNumber));
    else if (file.kind !== "serial") wanted.push(file.path);
    const udevName = file.byId ?? file.byPath;
    if (udevName && Buffer.byteLength(basename(udevName)) <= MAX_FILE_NAME) wanted.push(udevName);

    const paths = wanted.filter((each) => !used.has(each));
    if (file === target && path) paths.push(path);
    if (paths.length === 0) paths.push(nextNumbered());
    for (const each of paths) used.add(each);
    const isLasting = (each: string): boolean => each !== file.path || each === path || cardNumber !== undefined;
    return { key, file, paths, lastingPaths: paths.filter(isLasting) };
  });
}

/** One file of a sound card takes the card's number, and so all paths that have it. */
export function isTaken(path: string, taken: readonly string[]): boolean {
  const card = cardNumberOf(path);
  return taken.some((other) => other === path || (card !== undefined && cardNumberOf(other) === card));
}

function hasNumberedPath({ kind }: SlottedFile): boolean {
  return kind === "serial" || kind === "video";
}

function cardNumberOf(path: string): number | undefined {
  const digits = CARD_NUMBER.exec(path)?.[0];
  return digits === undefined ? undefined : Number(digits);
}

/**
 * ALSA finds a card's files by its number, so all of them must have the same one. A card gets the number in the offer's
 * `path`, and one whose own number is thereby taken gets the lowest that is free. The keys are the kernel's numbers.
 */
function fixedCardNumbers(
  files: readonly SlottedFile[],
  used: ReadonlySet<string>,
  target: { readonly file: SlottedFile; readonly path: string } | undefined,
): Map<number | undefined, string> {
  const fixed = new Map<number | undefined, string>();
  const from = target && cardNumberOf(target.file.path);
  const to = target && cardNumberOf(target.path);
  if (from !== undefined && to !== undefined) fixed.set(from, String(to));

  const cards = new Set(files.map(({ path }) => cardNumberOf(path)));
  const takenNumbers = new Set([...used].map(cardNumberOf));
  let free = 0;
  for (const card of cards) {
    if (card === undefined || fixed.has(card) || !takenNumbers.has(card)) continue;
    while (takenNumbers.has(free) || cards.has(free)) free++;
    fixed.set(card, String(free++));
  }
  return fixed;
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
