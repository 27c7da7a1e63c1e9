// Controls, line and paragraph separators, and invisible marks such as those that reorder text.
const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;

/** Text from a device or a user as one line that cannot steer a terminal. The escapes are valid in JSON and YAML. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) =>
    character
      .split("")
      .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
      .join(""),
  );
}

export function printableLines(text: string): string {
  return text.split("\n").map(printable).join("\n");
}

/** A value for a message: quoted, printable and short. */
export function quoted(text: string): string {
  return printable(JSON.stringify(text.length > 80 ? `${text.slice(0, 80)}...` : text));
}
