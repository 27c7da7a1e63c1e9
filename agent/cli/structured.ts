import { stringify } from "yaml";
import { printableLines } from "../text/printable.ts";

/** JSON or YAML in which a device's text is always a quoted string with its control characters escaped. */
export function structured(result: unknown, format: string): string {
  if (format === "json") return printableLines(`${JSON.stringify(result, null, 2)}\n`);
  const options = {
    defaultStringType: "QUOTE_DOUBLE",
    defaultKeyType: "PLAIN",
    doubleQuotedAsJSON: true,
    lineWidth: 0,
    aliasDuplicateObjects: false,
    compat: "yaml-1.1",
  } as const;
  return printableLines(stringify(result, options));
}
