import { rawUsbPath } from "./container-paths.ts";
import { ensureLink } from "./links.ts";

/**
 * What a holder of raw USB has at /dev/bus/usb. Running containers have it mounted, so it is never replaced.
 *
 *     001/004 -> /dev/hwlabel/.usb/KEY, a path that only the device's holders have
 */
export class RawUsbFolder {
  readonly mount: { readonly hostPath: string; readonly containerPath: string };

  constructor(hostPath: string) {
    this.mount = { hostPath, containerPath: "/dev/bus/usb" };
  }

  /** Takes the kernel's path of the device, and returns the link's. */
  add(key: string, path: string): string {
    return ensureLink(path.replace(this.mount.containerPath, this.mount.hostPath), rawUsbPath(key));
  }
}
