import type { Guest } from "./guest.ts";

export type UdevProperties = Record<string, string>;

const SUBSYSTEMS = ["usb", "hidraw", "tty", "input", "sound", "video4linux", "drm", "misc"];
/** What udevd gives and the plugin does not: docs/internals/udev.md has the reasons. */
const NOT_GIVEN =
  /^(USEC_INITIALIZED|(CURRENT_)?TAGS|ID_V4L_(PRODUCT|CAPABILITIES)|ID_SOFTWARE_RADIO|SOUND_FORM_FACTOR)$/;

/** Starts Debian's udevd, with no hardware database. The guest must have the program `udev`. */
export async function startUdevd(guest: Guest) {
  await guest.exec(`
    /usr/lib/systemd/systemd-udevd --resolve-names=never >/var/log/udevd.log 2>&1 &
    until [ -S /run/udev/control ]; do kill -0 $!; usleep 100000; done`);
}

/** What udevd knows of every device, those that were there before it started too. */
export async function udevDatabase(guest: Guest) {
  const matches = SUBSYSTEMS.map((name) => `--subsystem-match=${name}`).join(" ");
  const script = `udevadm trigger --action=add ${matches}; udevadm settle; udevadm info --export-db`;
  return parseUdevadm(await guest.exec(script, 300_000));
}

/** The properties of each device in the output of `udevadm info` or `udevadm monitor --property`. */
export function parseUdevadm(output: string): UdevProperties[] {
  const propertiesIn = (block: string) =>
    Object.fromEntries([...block.matchAll(/^(?:E: )?(\w+)=(.*)$/gm)].map(([, name, value]) => [name, value]));
  return output
    .split("\n\n")
    .map(propertiesIn)
    .filter(({ DEVPATH }) => DEVPATH);
}

/** The part of a device's properties on which udevd and the plugin must agree. udev keeps links in no order. */
export function comparable(properties: UdevProperties) {
  const given = Object.entries(properties).filter(([name]) => !NOT_GIVEN.test(name));
  return { ...Object.fromEntries(given), DEVLINKS: properties.DEVLINKS?.split(" ").sort() };
}
