import { catalogIds } from "../rules/catalog.ts";
import { quoted } from "../text/printable.ts";
import { suggestion } from "./fields.ts";
import { ATTRIBUTE_NAMES, type DeviceFeature } from "./instances.ts";
import type { Expression, FeatureTerm } from "./rule.ts";

const CATALOG_IDS = new Set(catalogIds());
const CATALOG_VENDORS = new Set([...CATALOG_IDS].map((id) => id.slice(0, 4)));

const OTHER_NAMES = new Map([
  ["product", "device"],
  ["productid", "device"],
  ["idproduct", "device"],
]);

/** Why an expression that NFD accepts is unlikely to do what its author meant. */
export function adviceOn(feature: FeatureTerm["feature"], name: string, expression: Expression): string[] {
  if (feature === "rule.matched") return [];
  if (feature === "kernel.loadedmodule" || feature === "kernel.enabledmodule")
    return moduleAdvice(feature, name, expression);
  const names: readonly string[] = ATTRIBUTE_NAMES[feature];
  if (!names.includes(name)) {
    return [
      `${feature} has no attribute ${quoted(name)}${suggestion(OTHER_NAMES.get(name.toLowerCase()) ?? name, names)}`,
    ];
  }
  if (name === "serial" || name === "sriov_totalvfs" || !["In", "NotIn"].includes(expression.op)) return [];
  const advice = expression.values.flatMap((value) => spellingAdvice(feature, name, value));
  return name === "vendor" ? [...advice, ...productsAmongVendors(expression.values, CATALOG_IDS)] : advice;
}

/** Reading a rule finds the products that the catalog knows; this finds others, once they are plugged in. */
export function adviceOnDevices(term: FeatureTerm, presentIds: readonly string[]): string[] {
  const vendors = term.expressions?.get("vendor")?.values ?? [];
  if (vendors.length < 2) return [];
  return productsAmongVendors(vendors, new Set(presentIds.filter((id) => !CATALOG_IDS.has(id))));
}

/** Catches `vendor: [0bda, 2838]`, which matches all that the first vendor makes. */
function productsAmongVendors(vendors: readonly string[], knownIds: ReadonlySet<string>): string[] {
  const listed = new Set(vendors);
  return [...knownIds].flatMap((id) => {
    const [vendor = "", product = ""] = id.split(":");
    // Some products bear another maker's number: 8086:10de is a network adapter.
    if (vendor === product || CATALOG_VENDORS.has(product) || !listed.has(vendor) || !listed.has(product)) return [];
    return `the vendor list has "${product}", the product ID of ${id}, and so matches every device of vendor ${vendor}; move it to "device"`;
  });
}

function moduleAdvice(feature: FeatureTerm["feature"], name: string, { op, ifPresent }: Expression): string[] {
  if (ifPresent === undefined) return [`a module has no value, so ${op} never matches ${quoted(name)}; use Exists`];
  // NFD knows a built-in module by its file's name, such as vfio-pci.
  if (feature === "kernel.enabledmodule" || !name.includes("-")) return [];
  return [`the kernel lists no module as ${quoted(name)}; did you mean ${quoted(name.replaceAll("-", "_"))}?`];
}

function spellingAdvice(feature: DeviceFeature, name: string, value: string): string[] {
  const digits = feature === "usb.device" && name === "class" ? 2 : 4;
  const isWellSpelt = (text: string): boolean => text.length === digits && /^[0-9a-f]+$/.test(text);
  if (isWellSpelt(value)) return [];
  const bare = value.trim().toLowerCase().replace(/^0x/, "");
  const likely = name === "class" ? bare.slice(0, digits) : bare.padStart(digits, "0");
  const hint = bare !== "" && isWellSpelt(likely) ? `; did you mean "${likely}"?` : "";
  return [`${name} is ${digits} lower-case hex digits, and never equals ${quoted(value)}${hint}`];
}
