// Decides what a holder's device filter should allow.
//
// Beside its files, a container is given devices that no driver has: the kernel's majors end at 511. The runtime
// compiles them into the container's filter, where the pod can neither forge nor remove them.
//
//     c4095:N       a marker, which says which files the container was allocated
//     c2236:0       a receipt, which says that it was hwlabel that gave it c188:0 (2236 is 2048 + 188)
//
// Every number that is added later comes with a receipt too. So the filter itself says what may be taken back, and a
// rule of the runtime or of another device plugin never is.
import { ACCESS, type FilterRule } from "./device-filter.ts";

export const MARKER_MAJOR = 4095;
const RECEIPT_OFFSET = 2048;
const MAJOR_COUNT = 512;
const READ_WRITE = ACCESS.read | ACCESS.write;

export interface AttachedFilter {
  /** The BPF program's ID. */
  readonly id: number;
  readonly rules: readonly FilterRule[];
}

export interface FilterPlan {
  /** The program to swap, and the rules of its successor. */
  readonly replace?: AttachedFilter;
  /** Programs to detach after that. */
  readonly detach: readonly number[];
}

export function markerNumber(marker: number): string {
  return `c${MARKER_MAJOR}:${marker}`;
}

export function receiptNumber(number: string): string {
  return number.replace(/\d+/, (major) => `${Number(major) + RECEIPT_OFFSET}`);
}

export function markersIn(rules: readonly FilterRule[]): number[] {
  return rules.flatMap(({ type, major, minor }) => (type === "c" && major === MARKER_MAJOR ? (minor ?? []) : []));
}

/**
 * How to make a container's marked filters allow `numbers`, and no other number that hwlabel gave it.
 *
 * A container has several when systemd has attached its own copy of the first filter again, as it does at every
 * daemon-reload. A request must pass them all, so the copy blocks new numbers. Patching each copy would pile them up, so
 * one filter is kept, and only if the others forbid nothing that it allows. Undefined if there is no such filter.
 */
export function planFilters(filters: readonly AttachedFilter[], numbers: readonly string[]): FilterPlan | undefined {
  const wanted = [...new Set(numbers)].flatMap((number) => [ruleFor(number), ruleFor(receiptNumber(number))]);
  const outdated = filters.filter(({ rules }) => !covers(rules, wanted) || !covers(wanted, givenRules(rules)));
  if (outdated.length === 0) return { detach: [] };

  const upToDateFirst = [...filters.filter((filter) => !outdated.includes(filter)), ...outdated];
  const kept = upToDateFirst.find(({ rules }) =>
    filters.every((other) => covers(otherRules(other.rules), otherRules(rules))),
  );
  if (!kept) return undefined;
  return {
    ...(outdated.includes(kept) && { replace: { id: kept.id, rules: [...otherRules(kept.rules), ...wanted] } }),
    detach: filters.filter((filter) => filter !== kept).map(({ id }) => id),
  };
}

/** The receipts, and the rules that they vouch for. */
function givenRules(rules: readonly FilterRule[]): FilterRule[] {
  const receipts = rules.filter(isReceipt);
  const vouchedFor = new Set(receipts.map(({ type, major = 0, minor }) => `${type}${major - RECEIPT_OFFSET}:${minor}`));
  // A rule with other access than hwlabel gives is someone else's, such as the runtime's own for /dev/net/tun.
  const isGiven = ({ type, major, minor, access }: FilterRule): boolean =>
    access === READ_WRITE && vouchedFor.has(`${type}${major}:${minor}`);
  return [...receipts, ...rules.filter(isGiven)];
}

function otherRules(rules: readonly FilterRule[]): FilterRule[] {
  const given = new Set(givenRules(rules));
  return rules.filter((rule) => !given.has(rule));
}

function isReceipt({ type, major = 0, minor }: FilterRule): boolean {
  return !!type && minor !== undefined && major >= RECEIPT_OFFSET && major < RECEIPT_OFFSET + MAJOR_COUNT;
}

function ruleFor(number: string): FilterRule {
  const [major, minor] = number.slice(1).split(":").map(Number);
  return { type: number.startsWith("b") ? "b" : "c", major, minor, access: READ_WRITE };
}

/** Whether `wide` allows all that `narrow` does. */
function covers(wide: readonly FilterRule[], narrow: readonly FilterRule[]): boolean {
  const includes = (outer: FilterRule, inner: FilterRule): boolean =>
    (["type", "major", "minor"] as const).every((field) => (outer[field] ?? inner[field]) === inner[field]) &&
    (inner.access & ~outer.access) === 0;
  return narrow.every((inner) => wide.some((outer) => includes(outer, inner)));
}
