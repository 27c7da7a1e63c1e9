import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";

/** A file's text: UTF-8, unless a byte order mark says that it is UTF-16. */
export function decodeText(bytes: Uint8Array): string {
  return legacyHookDecode(bytes);
}

/** Web pages and word processors put no-break spaces in the indentation and after punctuation. One inside a word stays. */
export function withPlainSpacing(text: string): string {
  return text.replace(/\r\n?/g, "\n").replace(/(?<=^|[-:,[{])[ \u00a0]+/gm, (spaces) => " ".repeat(spaces.length));
}
