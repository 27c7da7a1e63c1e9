import { expect } from "vitest";
import { describeOffers } from "../../../agent/cli/scan/offers.ts";
import { snapshotOf } from "../../../agent/core/daemon/snapshot.ts";
import { Scanner } from "../../../agent/core/devices/scanner.ts";
import { Sysfs } from "../../../agent/core/devices/sysfs.ts";
import { observeDevices } from "../../../agent/core/offers/observed-devices.ts";
import { offeredFiles } from "../../../agent/core/offers/offered-files.ts";
import { Machine } from "../../plugin/machine.ts";
import { configFrom } from "../../support/devices.ts";
import { scratchDir } from "../../support/scratch.ts";

export function machineWith(...steps: ((machine: Machine) => void)[]) {
  const machine = new Machine(scratchDir());
  for (const step of steps) step(machine);
  return machine.root;
}

/** For each offered device, its files below /dev, with raw USB as `usb`. Offers named in `restricted` are that. */
export async function offersOn(sysfsRoot: string, text: string, restricted: string[] = []) {
  const loaded = await configFrom(text, { sysfsRoot });
  const offers = loaded.offers.map((offer) => ({ ...offer, restricted: restricted.includes(offer.name) }));
  const config = { ...loaded, offers };
  const shown = describeOffers(await snapshotFor(config), config, new Sysfs(sysfsRoot));
  const devices = shown.offers.flatMap((offer) => offer.devices);
  return {
    files: devices.map(({ files }) =>
      files.map(({ kind, hostPath }) => (kind === "usb" ? "usb" : hostPath.slice("/dev/".length))).join(" "),
    ),
    warnings: shown.warnings.map((warning) => warning.replace(/^.*?: the device \S+ (at )?\S+ (\(.*?\) )?/, "")),
    /** Every path in the container. */
    paths: devices.flatMap(({ files }) => files.flatMap(({ containerPaths }) => containerPaths)),
    /** The host's file at a path in the container. */
    at: (path: string) =>
      devices.flatMap(({ files }) => files).find(({ containerPaths }) => containerPaths.includes(path))?.hostPath,
  };
}

export const offering = (match: string, more = "") =>
  `rules: [{name: it, match: ${match}}]\noffer: [{name: it, ${more}}]`;

export const plug =
  (stick, place = "0/2") =>
  (machine: Machine) =>
    machine.plug(stick(), place);

/** What the plugin gets to know of each offered device. */
export async function offeredOn(sysfsRoot: string, text: string) {
  const config = await configFrom(text, { sysfsRoot });
  const observed = observeDevices(await snapshotFor(config), config, new Sysfs(sysfsRoot));
  const devices = observed
    .filter(({ offer }) => offer)
    .map((device) => ({ key: device.byPlace, ...offeredFiles(device.offer, device, observed) }));
  return { offers: config.offers, devices };
}

async function snapshotFor(config) {
  const scan = await new Scanner({ platform: "linux", execPath: "", distDir: "" }).scan(config.scan);
  expect(scan.problems).toEqual([]);
  return snapshotOf(scan, config);
}
