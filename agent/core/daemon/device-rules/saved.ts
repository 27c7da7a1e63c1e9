import { readFileSync, rmSync } from "node:fs";
import type { DeviceRuleObject } from "../../config/device-rules/object.ts";
import type { Status } from "../../telemetry/status.ts";
import { codeOf, messageOf } from "../../text/errors.ts";
import { replaceFile } from "../replace-file.ts";

const VERSION = 1;

/** The DeviceRules in force, on the node's disk, so that their offers come back after a reboot with no API server. */
export class SavedRules {
  #text: string | undefined;

  constructor(
    private readonly path: string,
    private readonly status: Pick<Status, "logOnce">,
  ) {}

  /** Undefined if they are not known, which is not the same as none. */
  load(): DeviceRuleObject[] | undefined {
    try {
      this.#text = readFileSync(this.path, "utf8");
      const { version, objects } = JSON.parse(this.#text);
      if (version === VERSION && objects.every(hasName)) return objects;
      throw new Error(`it is not a list of version ${VERSION}`);
    } catch (error) {
      const message = `cannot read ${this.path}, so the offers of DeviceRules wait for the API server: ${messageOf(error)}`;
      if (codeOf(error) !== "ENOENT") this.status.logOnce("saved-rules", "warn", [message]);
      return undefined;
    }
  }

  /** Takes each object as JSON. */
  save(objects: readonly string[]): void {
    const text = `{"version":${VERSION},"objects":[${objects.toSorted()}]}`;
    if (text === this.#text) return;
    try {
      replaceFile(this.path, text, { mode: 0o600, flush: true });
      this.#text = text;
      this.status.logOnce("saved-rules", "warn", []);
    } catch (error) {
      // The old list may hold an offer that has since been withdrawn.
      this.remove();
      const message = `cannot save the DeviceRules, so after a restart their offers wait for the API server: ${messageOf(error)}`;
      this.status.logOnce("saved-rules", "warn", [message]);
    }
  }

  remove(): void {
    this.#text = undefined;
    try {
      rmSync(this.path, { force: true });
    } catch (error) {
      this.status.logOnce("saved-rules-removal", "warn", [`cannot remove ${this.path}: ${messageOf(error)}`]);
    }
  }
}

function hasName({ metadata }: DeviceRuleObject): boolean {
  return typeof metadata.name === "string";
}
