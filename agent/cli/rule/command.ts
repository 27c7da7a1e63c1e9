import { loadConfig } from "../../config/config.ts";
import { hasIds } from "../../devices/device.ts";
import { whereabouts } from "../../devices/device-files.ts";
import { Scanner } from "../../devices/scanner.ts";
import { Sysfs } from "../../devices/sysfs.ts";
import { unfold } from "../../inventory/annotation.ts";
import { canonical, type InventoryEntry } from "../../inventory/entry.ts";
import { matchFor, type Suggestion } from "../../inventory/narrowest.ts";
import { reportOf } from "../../inventory/node-report.ts";
import { isCalled, mentions } from "../../inventory/select.ts";
import { connectToCluster } from "../../kube/client.ts";
import { streamNodes } from "../../kube/requests/nodes.ts";
import { catalogRules } from "../../rules/catalog.ts";
import { isRuleName, RULE_NAME_FORM } from "../../rules/rule.ts";
import { rulesMatching } from "../../rules/rule-set.ts";
import { Failure, UsageError } from "../../text/errors.ts";
import { printable, quoted } from "../../text/printable.ts";
import { table } from "../../text/table.ts";
import type { Host } from "../host.ts";
import { deviceTitles, idText } from "../printing/device-text.ts";

type Flags = Readonly<Record<string, string | undefined>>;

interface Candidate {
  readonly entry: InventoryEntry;
  readonly deviceFiles: readonly string[];
}

export async function rule(name: string, word: string, flags: Flags, host: Host): Promise<void> {
  if (!isRuleName(name)) throw new UsageError(`expected ${RULE_NAME_FORM}, got ${quoted(name)}`);
  const all = flags.node ? await devicesOfNode(flags.node, flags, host) : await devicesHere(flags, host);
  const { match, notes } = suggest(all, word, flags.node ? `on ${flags.node}` : "here");
  // Quoted throughout, so that Helm does not take an ID or a serial for a number.
  const fields = Object.entries(match).map(([field, value]) => `${field}: ${printable(JSON.stringify(value))}`);
  const plainName = /^[a-z][\w-]*$/i.test(name) && !/^(true|false|yes|no|on|off|y|n|null)$/i.test(name);
  // Without this the rule would take the name from every device that the catalog gives it.
  const extend = catalogRules().some((entry) => entry.name === name) ? "    extend: true\n" : "";
  host.print(`rules:\n  - name: ${plainName ? name : `"${name}"`}\n${extend}    match: {${fields.join(", ")}}\n`);
  for (const note of notes) host.tell(`warning: ${note}`);
}

function suggest(all: readonly Candidate[], word: string, where: string): Suggestion {
  const titleOf = deviceTitles();
  const exact = all.filter(({ entry, deviceFiles }) => isCalled(entry, word) || deviceFiles.includes(word));
  const fitting = exact.length > 0 ? exact : all.filter(({ entry }) => mentions(titleOf(entry), word));
  const others = all.filter((candidate) => !fitting.includes(candidate)).map(({ entry }) => entry);
  const suggestion = matchFor(
    fitting.map(({ entry }) => entry),
    others,
    word,
  );
  if (suggestion) return suggestion;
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

async function devicesHere(flags: Flags, host: Host): Promise<Candidate[]> {
  const config = await loadConfig({ flags, env: host.env, platform: host.platform });
  const scan = await new Scanner(host).scan(config.scan);
  if (scan.problems.length > 0) throw new Failure(`incomplete scan: ${scan.problems.slice(0, 10).join("\n")}`);
  const sysfs = new Sysfs(config.scan.sysfsRoot);
  return scan.devices.filter(hasIds).map((device) => ({
    entry: canonical({ ...device, names: rulesMatching(config.labelling.rules, device).map(({ name }) => name) }),
    deviceFiles: whereabouts(sysfs, device).deviceFiles,
  }));
}

async function devicesOfNode(name: string, flags: Flags, host: Host): Promise<Candidate[]> {
  const candidates: Candidate[] = [];
  for await (const node of streamNodes(await connectToCluster(flags, host.env), { name })) {
    const { groups, gap } = reportOf(node);
    if (gap && groups.length === 0) throw new Failure(`${name} has ${gap}; run hwlabel rule on that machine`);
    for (const entry of unfold({ groups })) candidates.push({ entry, deviceFiles: [] });
  }
  return candidates;
}
