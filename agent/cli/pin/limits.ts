import { countLineBreaks } from "./yaml/lines.ts";
import { tokensOf } from "./yaml/tokens.ts";

export const MAX_FILE_BYTES = 12 * 2 ** 20;

/** The data and the edits of every document are held until all are proved. */
export const MAX_DOCUMENTS = 40_000;

/** The parser holds one document at a time, and several hundred bytes for each of its tokens. */
export const MAX_DOCUMENT_TOKENS = 400_000;

export const MAX_DEPTH = 500;

/** What a document's aliases may expand to: each value counts one, and a string one more for each 16 characters. */
export const MAX_ALIASED_SIZE = 1_000_000;

/** Keys, values, punctuation, runs of spaces, comments and line breaks count, and so none is shorter than a character. */
export function hasTooManyTokens(document: string): boolean {
  if (document.length <= MAX_DOCUMENT_TOKENS) return false;
  let count = 0;
  for (const { source } of tokensOf(document)) {
    // The parser builds a double-quoted string a character at a time, and any other a line at a time.
    count += Math.max(1, source.startsWith('"') ? source.length >> 3 : countLineBreaks(source));
    if (count > MAX_DOCUMENT_TOKENS) return true;
  }
  return false;
}
