import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";

/** A file's text: UTF-8, unless a byte order mark says that it is UTF-16. */
export function decodeText(bytes: Uint8Array): string {
  return legacyHookDecode(bytes);
}

/** Why decoded bytes cannot be YAML or JSON at all, if they cannot. A parser's own message would not name this cause. */
export function encodingProblem(text: string): string | undefined {
  if (!text.includes("\0")) return undefined;
  return "it holds NUL bytes, as UTF-16 with no byte order mark does; save it as UTF-8";
}

/** Web pages and word processors put no-break spaces in the indentation and after punctuation. One inside a word stays. */
export function withPlainSpacing(text: string): string {
  return text.replace(/\r\n?/g, "\n").replace(/(?<=^|[-:,[{])[ \u00a0]+/gm, (spaces) => " ".repeat(spaces.length));
}
