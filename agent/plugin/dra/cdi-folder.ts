import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { messageOf } from "../../core/text/errors.ts";

const OWN_FILE = /^hwlabel-claim-(.+)\.json(\.new)?$/;

/** The plugin's files in the folder where the runtime reads CDI specs: one for each prepared claim. */
export class CdiFolder {
  constructor(private readonly path: string) {}

  /** Writes these specs, by claim UID, and removes those of claims that have ended. Returns what went wrong, by claim. */
  keep(specs: ReadonlyMap<string, object>, hasEnded: (claim: string) => boolean): Map<string, string> {
    const failures = new Map<string, string>();
    const attempt = (claim: string, work: () => void): void => {
      try {
        work();
      } catch (error) {
        failures.set(claim, `cannot keep the claim's CDI spec: ${messageOf(error)}`);
      }
    };
    mkdirSync(this.path, { recursive: true });
    const files = new Set(readdirSync(this.path));
    for (const file of files) {
      const [, claim, draft] = OWN_FILE.exec(file) ?? [];
      if (claim && (draft || (!specs.has(claim) && hasEnded(claim))))
        attempt(claim, () => rmSync(`${this.path}/${file}`));
    }
    for (const [claim, spec] of specs)
      attempt(claim, () => {
        const [file, text] = [`hwlabel-claim-${claim}.json`, JSON.stringify(spec)];
        const path = `${this.path}/${file}`;
        // Each write makes the runtime read every spec of the node again.
        if (files.has(file) && readFileSync(path, "utf8") === text) return;
        writeFileSync(`${path}.new`, text, { mode: 0o644 });
        renameSync(`${path}.new`, path);
      });
    return failures;
  }
}
