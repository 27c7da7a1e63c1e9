import { formatRequirement, int64, type Labels, meets, meetsAll, type Requirement } from "../labels/selector.ts";
import { isLabelKey, isLabelValue } from "../labels/syntax.ts";
import { UsageError } from "../text/errors.ts";
import { quoted } from "../text/printable.ts";

/** What a pod is pinned to. */
export interface Need {
  readonly requirement: Requirement;
  /** The key of the device, if it is one that the agent writes as `true` and may count. */
  readonly device?: string;
}

const ID = /^(?:(usb|pci)[:=])?(?:0x)?([0-9a-f]{4}):(?:0x)?([0-9a-f]{4})$/i;
const FORMS = "a name such as zigbee, an ID such as 0403:6001 or pci:10de:2204, or a full key";

export function parseNeed(label: string, prefix: string, atLeast?: number): Need {
  const text = label.trim();
  const [, bus = "usb", vendor, product] = ID.exec(text) ?? [];
  const [name = "", value, ...rest] = vendor ? [`${bus}.${vendor}.${product}`.toLowerCase()] : text.split("=");
  const typed = name.includes("/") ? name : `${prefix}/${name}`;
  if (!isLabelKey(typed) || !isLabelValue(value ?? "") || rest.length > 0) {
    throw new UsageError(`LABEL: expected ${FORMS}, got ${quoted(label)}`);
  }
  const ours = typed.startsWith(`${prefix}/`);
  // The agent writes IDs in lower case, and serials as they are.
  const key = ours ? typed.replace(/\/(usb|pci)(\.class)?(\.[0-9a-f]{4}){2}/i, (id) => id.toLowerCase()) : typed;

  if (atLeast !== undefined) {
    if (value !== undefined) throw new UsageError(`--at-least counts devices: leave "=${value}" out of LABEL`);
    return counted(key.replace(/\.count$/, ""), atLeast);
  }
  if (ours && !key.endsWith(".count") && (value ?? "true") === "true") {
    return { requirement: { key, operator: "In", values: ["true"] }, device: key };
  }
  return { requirement: value === undefined ? { key, operator: "Exists" } : { key, operator: "In", values: [value] } };
}

function counted(device: string, atLeast: number): Need {
  const key = `${device}.count`;
  if (!hasCount(device) || !isLabelKey(key)) {
    throw new UsageError(`--at-least: ${device} has no count; use an ID, or a rule that names these devices`);
  }
  return { requirement: { key, operator: "Gt", values: [String(atLeast - 1)] }, device };
}

function hasCount(device: string): boolean {
  return /\/([^.]+|(usb|pci)(\.[0-9a-f]{4}){2})$/.test(device);
}

export type Relation = "implied" | "contradicted" | "open";

/** Whether requirements that must all hold already guarantee the need, rule it out, or leave it open. */
export function relate(existing: readonly Requirement[], need: Need): Relation {
  const related = relatedTo(need, existing);
  const results = sampleLabels(need, related)
    .filter((labels) => meetsAll(labels, related))
    .map((labels) => meets(labels, need.requirement));
  if (!results.includes(true)) return "contradicted";
  return results.includes(false) ? "open" : "implied";
}

export function relatedTo({ requirement, device }: Need, existing: readonly Requirement[]): Requirement[] {
  const keys = device ? [device, `${device}.count`] : [requirement.key];
  return existing.filter(({ key }) => keys.includes(key));
}

/** One set of labels for each way in which the requirements can come out: every value named, and its neighbours. */
function sampleLabels({ requirement, device }: Need, related: readonly Requirement[]): Labels[] {
  const named = [requirement, ...related].flatMap(({ values }) => values ?? []);
  const numbers = ["0", ...named].flatMap((value) => {
    const number = int64(value);
    return number === undefined ? [] : [number - 1n, number, number + 1n];
  });
  if (device) {
    const counts = numbers.filter((count) => count > 0n);
    return [{}, ...counts.map((count) => ({ [device]: "true", [`${device}.count`]: String(count) }))];
  }
  const unnamed = `${named.join("")}x`;
  return [{}, ...[...named, ...numbers.map(String), unnamed].map((value) => ({ [requirement.key]: value }))];
}

/** Requirements as people say them: `hwlabel/zigbee and at least 2 of hwlabel/coral`. */
export function describeNeeds(requirements: readonly Requirement[]): string {
  return [...new Set(requirements.map(describeNeed))].join(" and ");
}

function describeNeed(requirement: Requirement): string {
  const { key, operator, values } = requirement;
  const bound = int64(values?.[0]);
  if (operator === "Gt" && key.endsWith(".count") && bound !== undefined) {
    return `at least ${bound + 1n} of ${key.slice(0, -".count".length)}`;
  }
  if (operator === "DoesNotExist") return `no ${key}`;
  return operator === "In" && values?.join() === "true" ? key : formatRequirement(requirement);
}
