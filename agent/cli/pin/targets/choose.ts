import { UsageError } from "../../../core/text/errors.ts";
import { quoted } from "../../../core/text/printable.ts";

const MAX_LISTED = 20;

/** The name that its flag gave, or else the only one. With several, the error asks which. */
export function chooseOne(
  what: "controller" | "container",
  names: readonly string[],
  chosen: string | undefined,
  heading: () => string,
): string {
  const name = chosen ?? (names.length === 1 ? names[0] : undefined);
  if (name !== undefined && names.includes(name)) return name;
  const problem = chosen === undefined ? `which ${what}?` : `it has no ${what} ${quoted(chosen)} that runs.`;
  const listed = names.slice(0, MAX_LISTED).join(", ") + (names.length > MAX_LISTED ? ", ..." : "");
  throw new UsageError(`${heading()}: ${problem} Give --${what} with one of: ${listed}`);
}
