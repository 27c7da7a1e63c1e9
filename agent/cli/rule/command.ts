import { existsSync, realpathSync } from "node:fs";
import { loadConfig } from "../../core/config/config.ts";
import { hasIds, type IdDevice } from "../../core/devices/device.ts";
import { deviceWithFile, filesOf, folderOf, whereabouts } from "../../core/devices/device-files.ts";
import { Scanner } from "../../core/devices/scanner.ts";
import { Sysfs } from "../../core/devices/sysfs.ts";
import { interfaceNumberOf } from "../../core/devices/usb.ts";
import { unfold } from "../../core/inventory/annotation.ts";
import { canonical, type InventoryEntry } from "../../core/inventory/entry.ts";
import { reportOf } from "../../core/inventory/node-report.ts";
import { isCalled, matchFor, mentions, type Suggestion } from "../../core/inventory/select.ts";
import { connectToCluster } from "../../core/kube/client.ts";
import { streamNodes } from "../../core/kube/requests.ts";
import { readContents } from "../../core/offers/contents.ts";
import { selectFiles } from "../../core/offers/select-files.ts";
import { isRuleName, RULE_NAME_FORM } from "../../core/rules/rule.ts";
import { rulesMatching } from "../../core/rules/rule-set.ts";
import { Failure, UsageError } from "../../core/text/errors.ts";
import { printable, quoted, table } from "../../core/text/printable.ts";
import type { Host } from "../host.ts";
import { deviceTitles, idText } from "../printing/device-text.ts";
import { checkObjectName, configText, objectText } from "./text.ts";

type Flags = Readonly<Record<string, string | undefined>>;

interface Candidate {
  readonly entry: InventoryEntry;
  /** The user's word is one of its device files. */
  readonly hasFile?: boolean;
  readonly notes?: readonly string[];
}

export async function rule(name: string, word: string, flags: Flags, host: Host): Promise<void> {
  if (!isRuleName(name)) throw new UsageError(`expected ${RULE_NAME_FORM}, got ${quoted(name)}`);
  if (flags.object) checkObjectName(name);
  const all = flags.node ? await devicesOfNode(flags.node, flags, host) : await devicesHere(word, flags, host);
  const { match, notes } = suggest(all, word, flags.node ? `on ${flags.node}` : "here");
  const printed = { name, match, offer: Boolean(flags.offer) };
  if (!flags.object) host.print(configText(printed));
  else
    host.print(
      objectText(printed, (await loadConfig({ flags, env: host.env, platform: host.platform })).settings.prefix),
    );
  for (const note of notes) host.tell(`warning: ${note}`);
}

function suggest(all: readonly Candidate[], word: string, where: string): Suggestion {
  const titleOf = deviceTitles();
  const exact = all.filter(({ entry, hasFile }) => isCalled(entry, word) || hasFile);
  const fitting = exact.length > 0 ? exact : all.filter(({ entry }) => mentions(titleOf(entry), word));
  const others = all.filter((candidate) => !fitting.includes(candidate)).map(({ entry }) => entry);
  const suggestion = matchFor(
    fitting.map(({ entry }) => entry),
    others,
    word,
  );
  if (suggestion)
    return { ...suggestion, notes: [...suggestion.notes, ...fitting.flatMap(({ notes }) => notes ?? [])] };
  const listing = (candidates: readonly Candidate[]): string =>
    table(
      ["ID", "DEVICE", "SERIAL", "PORT"],
      candidates.slice(0, 40).map(({ entry }) => [idText(entry), titleOf(entry), entry.serial ?? "", entry.port ?? ""]),
    ).trimEnd();
  if (fitting.length > 0)
    throw new UsageError(
      `${fitting.length} devices ${where} fit ${quoted(word)}; name one by its port or serial:\n${listing(fitting)}`,
    );
  throw new Failure(
    `no device ${where} fits ${quoted(word)}${all.length > 0 ? `; these are present:\n${listing(all)}` : ""}`,
  );
}

/** The USB and PCI devices, and any other device whose file the user's word is. */
async function devicesHere(word: string, flags: Flags, host: Host): Promise<Candidate[]> {
  const config = await loadConfig({ flags, env: host.env, platform: host.platform });
  const scan = await new Scanner(host).scan(config.scan);
  if (scan.problems.length > 0) throw new Failure(`incomplete scan: ${scan.problems.slice(0, 10).join("\n")}`);
  const sysfs = new Sysfs(config.scan.sysfsRoot);
  // udev's links, such as /dev/disk/by-id/NAME, say nothing about a recorded tree.
  const isLocalPath = word.startsWith("/dev/") && sysfs.root === "/sys" && existsSync(word);
  const path = isLocalPath ? realpathSync(word) : word;
  const candidates = scan.devices.filter(hasIds).map((device): Candidate => {
    const names = rulesMatching(config.labelling.rules, device).map(({ name }) => name);
    const hasFile = standsFor(sysfs, device, path);
    return { entry: canonical({ ...device, names }), hasFile, notes: hasFile ? portNotes(sysfs, device, path) : [] };
  });
  const other = path.startsWith("/dev/") && !candidates.some(({ hasFile }) => hasFile) && deviceWithFile(sysfs, path);
  if (!other) return candidates;
  const notes = /\d$|^[sv]d[a-z]+$/.test(other.name)
    ? [
        `the kernel numbers such devices as it finds them, so ${printable(other.name)} may be another one after a reboot`,
      ]
    : [];
  return [...candidates, { entry: { bus: other.subsystem, port: other.name }, hasFile: true, notes }];
}

/**
 * Whether a rule for this device is the way to name the file. A PCI device may only carry it, as a SATA controller does
 * each of the node's disks, so there the file must be one that the device's offer gives by default.
 */
function standsFor(sysfs: Sysfs, device: IdDevice, path: string): boolean {
  if (!whereabouts(sysfs, device).deviceFiles.includes(path)) return false;
  if (device.bus === "usb") return true;
  const observed = { device, byPlace: device.port, contents: readContents(sysfs, device) };
  return selectFiles({ allowed: [] }, observed).some((file) => file.path === path);
}

/** Says how to name one port of a stick that has serial ports on several interfaces. */
function portNotes(sysfs: Sysfs, device: IdDevice, path: string): string[] {
  const ports = filesOf(sysfs, device, folderOf(sysfs, device)).filter(({ kind }) => kind === "serial");
  const number = interfaceNumberOf(ports.find((port) => port.path === path)?.folder ?? "");
  const hasOthers = device.bus === "usb" && ports.some(({ folder }) => interfaceNumberOf(folder) !== number);
  if (number === undefined || !hasOthers) return [];
  return [
    `the rule names all ${ports.length} serial ports of this device; for ${path} alone, add interface: ${number}`,
  ];
}

async function devicesOfNode(name: string, flags: Flags, host: Host): Promise<Candidate[]> {
  const candidates: Candidate[] = [];
  for await (const node of streamNodes(await connectToCluster(flags, host.env), { name })) {
    const { groups, gap } = reportOf(node);
    if (gap && groups.length === 0) throw new Failure(`${name} has ${gap}; run hwlabel rule on that machine`);
    for (const entry of unfold({ groups })) candidates.push({ entry });
  }
  return candidates;
}
