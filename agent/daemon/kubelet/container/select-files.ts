import type { Offer } from "../../../config/offer.ts";
import type { DeviceContents, SlottedFile } from "../discovery/contents.ts";

export interface SelectedFiles {
  readonly files: readonly SlottedFile[];
  /** Why it gives nothing, or less than its owner may expect. */
  readonly warning?: string;
}

/** The files that an offer takes from a device. Disks and input devices, and raw USB to them, need to be listed. */
export function selectFiles({ files: listed }: Offer, { files: all, reaches, unbound }: DeviceContents): SelectedFiles {
  const unlisted = reaches.filter((kind) => !listed?.includes(kind));
  const rawIsAllItHas = all.every(({ kind }) => kind === "usb" || kind === "hidraw");
  const files = all.filter(({ kind }) => {
    if (kind === "usb") return unlisted.length === 0 && (listed ? listed.includes(kind) : rawIsAllItHas);
    return listed ? listed.includes(kind) : kind !== "block" && kind !== "input";
  });

  if (listed?.includes("usb") && unlisted.length > 0) {
    const kinds = unlisted.join(" and ");
    return {
      files,
      warning: `gives no raw USB, which would reach its ${kinds} files; add ${kinds} to files to allow it`,
    };
  }
  if (files.length === 0) {
    const others = [...new Set(all.map(({ kind }) => kind))].filter((kind) => kind !== "usb");
    const cause =
      others.length > 0 ? `it has ${others.join(", ")}; list what you want in files` : "is its driver missing?";
    return { files, warning: `has no ${listed ? `${listed.join(" or ")} file` : "file to give"}: ${cause}` };
  }
  if (!listed && unbound && all.every(({ kind }) => kind === "usb"))
    return { files, warning: "has no file but raw USB: is its driver missing? If it needs none, say files: [usb]" };
  return { files };
}
