import { stringify } from "yaml";
import { printableLines } from "../../core/text/printable.ts";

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

/** The same text for an object of lists, an item at a time, so that a long list takes little memory. */
export function* structuredLists(
  lists: Readonly<Record<string, Iterable<unknown>>>,
  format: string,
): Generator<string> {
  const json = format === "json";
  let opening = json ? "{\n  " : "";
  for (const [key, items] of Object.entries(lists)) {
    yield json ? `${opening}"${key}": [` : `${key}:`;
    opening = ",\n  ";
    let count = 0;
    for (const item of items) {
      const lines = structured(json ? item : [item], format).trimEnd();
      yield `${json && count > 0 ? "," : ""}${`\n${lines}`.replaceAll("\n", json ? "\n    " : "\n  ")}`;
      count++;
    }
    if (json) yield count > 0 ? "\n  ]" : "]";
    else yield count > 0 ? "\n" : " []\n";
  }
  if (json) yield "\n}\n";
}
