import type { Config } from "../../core/config/config.ts";
import type { Snapshot } from "../../core/daemon/snapshot.ts";
import { type FileKind, hasKind } from "../../core/devices/file-kinds.ts";
import type { Sysfs } from "../../core/devices/sysfs.ts";
import { containerPaths } from "../../core/offers/container-paths.ts";
import { describeLocation, observeDevices } from "../../core/offers/observed-devices.ts";
import { offeredFiles } from "../../core/offers/offered-files.ts";
import { table } from "../../core/text/printable.ts";

interface FileShown {
  readonly kind: FileKind;
  readonly hostPath: string;
  /** In a container that has this device alone. */
  readonly containerPaths: readonly string[];
  /** The name in the offer's `with` that it comes from. */
  readonly with?: string;
}

export interface OfferShown {
  readonly name: string;
  readonly resource: string;
  readonly shares: number;
  readonly devices: readonly { readonly device: string; readonly files: readonly FileShown[] }[];
}

/** What `hwlabel plugin` would offer on this machine. */
export function describeOffers(
  snapshot: Snapshot,
  config: Config,
  sysfs: Sysfs,
): { offers: OfferShown[]; warnings: string[] } {
  const observedDevices = observeDevices(snapshot, config, sysfs);
  const warnings: string[] = [];
  const offers = config.offers.map((offer): OfferShown => {
    const resource = `${config.settings.prefix}/${offer.name}`;
    const devices = observedDevices
      .filter((observed) => observed.offer === offer)
      .map((observed) => {
        const device = describeLocation(observed.device, observed.interfaces);
        const { files, warning } = observed.contents
          ? offeredFiles(offer, observed, observedDevices)
          : { files: [], warning: "cannot be read" };
        if (warning) warnings.push(`${resource}: the device ${device} ${warning}`);
        const shown = containerPaths(offer, [{ key: "", files }], config.offers).map(({ file, paths }) => ({
          kind: offer.files?.includes("render") && hasKind(file, "render") ? "render" : file.kind,
          hostPath: file.path,
          containerPaths: file.kind === "usb" ? [file.path, ...paths.slice(1)] : paths,
          with: file.companion?.name,
        }));
        return { device, files: shown };
      });
    return { name: offer.name, resource, shares: offer.shares, devices };
  });
  return { offers, warnings };
}

export function offersTable(offers: readonly OfferShown[]): string {
  const rows = offers.flatMap(({ resource, shares, devices }) =>
    (devices.length > 0 ? devices : [{ device: "(none here)", files: [] }]).flatMap(({ device, files }) =>
      (files.length > 0 ? files : [undefined]).map((file) => [
        resource,
        `${shares}`,
        file?.with ? `with ${file.with}` : device,
        file?.kind ?? "",
        file?.hostPath ?? "",
        file?.containerPaths.join() ?? "",
      ]),
    ),
  );
  return table(["OFFER", "SHARES", "DEVICE", "KIND", "FILE", "IN THE CONTAINER"], rows);
}
