import type { Config } from "../../config/config.ts";
import { containerPaths } from "../../daemon/kubelet/container/container-paths.ts";
import { selectFiles } from "../../daemon/kubelet/container/select-files.ts";
import { describeLocation, observeDevices } from "../../daemon/kubelet/discovery/observed-devices.ts";
import type { Snapshot } from "../../daemon/snapshot.ts";
import type { FileKind } from "../../devices/file-kinds.ts";
import type { Sysfs } from "../../devices/sysfs.ts";
import { table } from "../../text/table.ts";

interface FileShown {
  readonly kind: FileKind;
  readonly hostPath: string;
  /** In a container that has this device alone. */
  readonly containerPaths: readonly string[];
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
  const observedDevices = observeDevices(snapshot, config.offers, sysfs);
  const warnings: string[] = [];
  const offers = config.offers.map((offer): OfferShown => {
    const resource = `${config.settings.prefix}/${offer.name}`;
    const devices = observedDevices
      .filter((observed) => observed.offer === offer)
      .map(({ device, contents }) => {
        const { files, warning } = contents ? selectFiles(offer, contents) : { files: [], warning: "cannot be read" };
        if (warning) warnings.push(`${resource}: the device ${describeLocation(device)} ${warning}`);
        const shown = containerPaths(offer, [{ key: "", files }], config.offers).map(({ file, paths }) => ({
          kind: file.kind,
          hostPath: file.path,
          containerPaths: file.kind === "usb" ? [file.path, ...paths.slice(1)] : paths,
        }));
        return { device: describeLocation(device), files: shown };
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
        device,
        file?.kind ?? "",
        file?.hostPath ?? "",
        file?.containerPaths.join() ?? "",
      ]),
    ),
  );
  return table(["OFFER", "SHARES", "DEVICE", "KIND", "FILE", "IN THE CONTAINER"], rows);
}
