import { renameSync, type WriteFileOptions, writeFileSync } from "node:fs";

/** A reader finds the old file or the new one, and never half of one. */
export function replaceFile(path: string, text: string, options: WriteFileOptions): void {
  const draft = `${path}.new`;
  writeFileSync(draft, text, options);
  renameSync(draft, path);
}
