import { loadConfig } from "../../core/config/config.ts";
import { snapshotOf } from "../../core/daemon/snapshot.ts";
import { type Device, hasIds, idOf, type PciDevice, type UsbDevice } from "../../core/devices/device.ts";
import { type Whereabouts, whereabouts } from "../../core/devices/device-files.ts";
import { idNames } from "../../core/devices/id-names.ts";
import { Scanner } from "../../core/devices/scanner.ts";
import { Sysfs } from "../../core/devices/sysfs.ts";
import { labelDevices, limitLabels } from "../../core/labels/device-labels.ts";
import { explainRule, looseness } from "../../core/rules/explain.ts";
import { comparePorts, compareText, sortedRecord } from "../../core/text/compare.ts";
import { Failure } from "../../core/text/errors.ts";
import { printable, table } from "../../core/text/printable.ts";
import type { Host } from "../host.ts";
import { structured } from "../printing/structured.ts";
import { explanationText } from "./explanation.ts";
import { describeOffers, offersTable } from "./offers.ts";

interface Naming {
  readonly names: readonly string[];
  readonly excluded?: true;
}

type ShownDevice = (Omit<UsbDevice, "attributes"> | Omit<PciDevice, "attributes">) & Whereabouts & Naming;

export async function scan(flags: Readonly<Record<string, string | undefined>>, host: Host): Promise<void> {
  const config = await loadConfig({
    flags,
    env: host.env,
    platform: host.platform,
    addObjects: async (...file) => (await import("../../core/config/device-rules/file.ts")).withDeviceRuleFile(...file),
  });
  const found = await new Scanner(host).scan(config.scan);
  const wanted = labelDevices(found, config.labelling);
  const limited = limitLabels(wanted, new Set());
  const { rules } = config.labelling.rules;
  const warnings = [...config.warnings, ...wanted.warnings, ...limited.warnings];
  if (flags.explain) warnings.push(...rules.filter((rule) => rule.origin).flatMap(looseness));

  const sysfs = new Sysfs(config.scan.sysfsRoot);
  const offered = config.offers.length > 0 ? describeOffers(snapshotOf(found, config), config, sysfs) : undefined;
  warnings.push(...(offered?.warnings ?? []));
  const naming = (device: Device): Naming => {
    const names = wanted.devices.get(device);
    return names ? { names } : { names: [], excluded: true };
  };
  const sorted = found.devices.toSorted((a, b) => compareText(b.bus, a.bus) || comparePorts(placeOf(a), placeOf(b)));
  const devices = sorted.filter(hasIds).map((device) => ({
    ...device,
    ...whereabouts(sysfs, device),
    attributes: device.attributes && sortedRecord(device.attributes),
    ...naming(device),
  }));
  const subsystemDevices = sorted.flatMap((device) =>
    hasIds(device) ? [] : [{ ...device, attributes: sortedRecord(device.attributes), ...naming(device) }],
  );
  const labels = sortedRecord(limited.labels);
  const included = new Set(wanted.devices.keys());
  const explain = flags.explain
    ? { rules: rules.map((rule) => explainRule(rule, sorted, included)), nfdRules: wanted.featureRules?.outcomes ?? [] }
    : undefined;

  if (flags.output === "table") {
    const named = subsystemDevices.filter((device) => device.names.length > 0);
    const rows = [
      ...deviceRows(devices),
      ...named.map((device) => [
        device.subsystem,
        "",
        "",
        "",
        device.name,
        device.drivers.join(),
        "",
        device.names.join(),
      ]),
    ];
    const header = ["BUS", "ID", "DEVICE", "SERIAL", "PORT", "DRIVER", "FILES", "NAMES"];
    const labelLines = Object.entries(labels).map(([key, value]) => `${key}=${value}\n`);
    if (rows.length > 0) host.print(`${table(header, rows)}\nLABELS\n${labelLines.join("") || "none\n"}`);
    else if (found.problems.length === 0) host.print(`no devices found\n${labelLines.join("")}`);
    if (offered) host.print(`\n${offersTable(offered.offers)}`);
    if (explain) host.print(`\n${explanationText(explain.rules, explain.nfdRules)}`);
    for (const warning of warnings) host.tell(`warning: ${printable(warning)}`);
  } else {
    const result = {
      devices,
      subsystemDevices,
      labels,
      offers: offered?.offers,
      warnings: [...found.problems, ...warnings],
      explain,
    };
    host.print(structured(result, String(flags.output)));
  }
  if (found.problems.length > 0)
    throw new Failure(`incomplete scan: ${found.problems.slice(0, 10).map(printable).join("\n")}`);
}

function placeOf(device: Device): string {
  return hasIds(device) ? device.port.replace(/^usb(\d+)$/, "$1-0") : `${device.subsystem} ${device.name}`;
}

function deviceRows(devices: readonly ShownDevice[]): string[][] {
  const lookUp = idNames();
  return devices.map((device) => {
    const { manufacturer, product, serial } = device.bus === "usb" ? device : ({} as Record<string, undefined>);
    const listed = product ? {} : lookUp(device.bus, device.vendorId, device.productId);
    const files = device.deviceFiles.filter((file) => !file.startsWith("/dev/bus/usb/"));
    return [
      device.bus,
      idOf(device),
      shortened([manufacturer ?? listed.vendor, product ?? listed.product].filter(Boolean).join(" ")),
      serial ?? "",
      device.port,
      device.drivers.join(),
      files.length > 4 ? `${files.slice(0, 3).join()},+${files.length - 3}` : files.join(),
      [device.excluded ? "(excluded)" : device.names.join(), device.bus === "usb" && device.blocked && "(blocked)"]
        .filter(Boolean)
        .join(" "),
    ];
  });
}

function shortened(name: string): string {
  return name.length > 72 ? `${name.slice(0, 69)}...` : name;
}
