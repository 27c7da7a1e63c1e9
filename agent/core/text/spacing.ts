/** Web pages and word processors put no-break spaces in the indentation and after punctuation. One inside a word stays. */
export function withPlainSpacing(text: string): string {
  return text.replace(/\r\n?/g, "\n").replace(/(?<=^|[-:,[{])[ \u00a0]+/gm, (spaces) => " ".repeat(spaces.length));
}
