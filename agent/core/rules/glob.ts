// Matching turns all white space into plain spaces, so these two characters cannot occur in text, and can stand for
// `*` and `?`.
const ANY_RUN = "\t";
const ANY_ONE = "\n";

/** `*` is any run and `?` any one character; a backslash makes the next one literal. It is not compiled, to save memory. */
export type Glob = string;

export function escapeGlob(text: string): string {
  return text.replace(/[*?\\]/g, "\\$&");
}

/** Only the last `*` is ever retried, so the work is at most the two lengths multiplied. */
export function matchesGlob(glob: Glob, given: string): boolean {
  const pattern = patternOf(glob);
  const text = comparable(given);
  const after = (at: number): number => at + ((text.codePointAt(at) ?? 0) > 0xffff ? 2 : 1);
  let part = 0;
  let lastRun = -1;
  let runEnd = 0;
  for (let at = 0; at < text.length; ) {
    if (pattern[part] === ANY_RUN) {
      lastRun = part++;
      runEnd = at;
    } else if (pattern[part] === ANY_ONE) {
      part++;
      at = after(at);
    } else if (pattern[part] === text[at]) {
      part++;
      at++;
    } else if (lastRun >= 0) {
      part = lastRun + 1;
      runEnd = after(runEnd);
      at = runEnd;
    } else return false;
  }
  while (pattern[part] === ANY_RUN) part++;
  return part === pattern.length;
}

function patternOf(glob: Glob): string {
  return comparable(glob).replace(/\\[*?\\]|[*?]/g, (part) => {
    if (part === "*") return ANY_RUN;
    return part === "?" ? ANY_ONE : part.slice(1);
  });
}

function comparable(text: string): string {
  return text.toLowerCase().replace(/\s+/g, " ").trim();
}
