const ANY_RUN = Symbol("*");
const ANY_ONE = Symbol("?");

export interface Glob {
  readonly text: string;
  readonly parts: readonly (string | typeof ANY_RUN | typeof ANY_ONE)[];
}

/** `*` is any run and `?` any one character; a backslash makes the next one literal. */
export function parseGlob(text: string): Glob {
  const parts = (comparable(text).match(/\\[*?\\]|./gsu) ?? []).map((part) => {
    if (part === "*") return ANY_RUN;
    if (part === "?") return ANY_ONE;
    return part.startsWith("\\") ? part.slice(-1) : part;
  });
  return { text, parts };
}

export function escapeGlob(text: string): string {
  return text.replace(/[*?\\]/g, "\\$&");
}

/** Only the last `*` is ever retried, so the work is at most the two lengths multiplied. */
export function matchesGlob({ parts }: Glob, text: string): boolean {
  const characters = [...comparable(text)];
  let part = 0;
  let lastRun = -1;
  let runEnd = 0;
  for (let at = 0; at < characters.length; ) {
    if (parts[part] === ANY_RUN) {
      lastRun = part++;
      runEnd = at;
    } else if (parts[part] === ANY_ONE || parts[part] === characters[at]) {
      part++;
      at++;
    } else if (lastRun >= 0) {
      part = lastRun + 1;
      at = ++runEnd;
    } else return false;
  }
  while (parts[part] === ANY_RUN) part++;
  return part === parts.length;
}

function comparable(text: string): string {
  return text.toLowerCase().replace(/\s+/g, " ").trim();
}
