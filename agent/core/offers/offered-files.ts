import type { Offer } from "../config/offer.ts";
import { shortHash } from "../text/hash.ts";
import type { SlottedFile } from "./contents.ts";
import { warningAbout } from "./file-warnings.ts";
import type { ObservedDevice } from "./observed-devices.ts";
import { fileChoiceOf, selectFiles } from "./select-files.ts";

export interface OfferedFiles {
  /** What a new holder gets: the device's own files, and then its companions'. */
  readonly files: readonly SlottedFile[];
  /** Why it gives nothing, or not what its owner may expect, as the end of a sentence about the device. */
  readonly warning?: string;
  /** Set if the warning means that no pod can be given the device. */
  readonly cause?: "no-files" | "missing-with";
}

export function offeredFiles(
  offer: Offer,
  observed: ObservedDevice,
  companions: readonly ObservedDevice[],
): OfferedFiles {
  const own = selectFiles(fileChoiceOf(offer), observed);
  const warning = warningAbout(offer, observed, own);
  if (own.length === 0) return { files: own, warning, cause: "no-files" };

  const files = [...own];
  for (const name of offer.with ?? []) {
    const devices = companions.filter(({ companionName }) => companionName === name);
    const shared = devices.flatMap((companion) => companionFiles(offer, name, companion, devices));
    if (shared.length === 0) {
      const lack = devices.length > 0 ? "has no file to give" : "has no device here that is not itself offered";
      return { files: own, warning: `is offered with ${name}, which ${lack}`, cause: "missing-with" };
    }
    // Two names may match one device.
    files.push(...shared.filter(({ number }) => !files.some((file) => file.number === number)));
  }
  return { files, warning };
}

/** A companion gives its default files. The offer's `files` matters only where it allows disks or input devices. */
function companionFiles(
  offer: Offer,
  name: string,
  observed: ObservedDevice,
  namesakes: readonly ObservedDevice[],
): SlottedFile[] {
  const { bySerial, byPlace, contents } = observed;
  if (!contents) return [];
  const hasTwin = namesakes.some((other) => other !== observed && other.bySerial === bySerial);
  const id = `with-${shortHash((!hasTwin && bySerial) || byPlace)}`;
  const companion = { id, name, folder: contents.folder, address: contents.address };
  return selectFiles({ ...fileChoiceOf(offer), files: undefined }, observed).map((file) => ({
    ...file,
    slot: `${id}-${file.slot}`,
    companion,
  }));
}
