import { readFileSync, renameSync, writeFileSync } from "node:fs";
import type { Status } from "../../../telemetry/status.ts";
import { codeOf, messageOf } from "../../../text/errors.ts";
import type { KnownDevice } from "../discovery/recognise.ts";
import { type Allocation, keyOfShare, PLUGIN_APIS } from "./allocations.ts";

export interface CheckpointData {
  readonly known: readonly KnownDevice[];
  readonly holds: readonly Allocation[];
}

const VERSION = 1;

/** Which device has which key, and what is held. It is on the node's disk, since pods and their claims outlive a reboot. */
export class Checkpoint {
  #saved: string | undefined;

  constructor(
    private readonly path: string,
    private readonly status: Pick<Status, "logOnce">,
  ) {}

  load(): CheckpointData {
    try {
      this.#saved = readFileSync(this.path, "utf8");
      const { version, known, holds } = JSON.parse(this.#saved);
      if (version === VERSION && known.every(isKnown) && holds.every(isHold)) return { known, holds };
      throw new Error(`it is not a record of version ${VERSION}`);
    } catch (error) {
      const message = `cannot read ${this.path}, so twins of held devices are forgotten: ${messageOf(error)}`;
      if (codeOf(error) !== "ENOENT") this.status.logOnce("record-read", "warn", [message]);
      return { known: [], holds: [] };
    }
  }

  /** False if it failed. A full disk stops nothing, as all is still known until the plugin ends. */
  save({ known, holds }: CheckpointData): boolean {
    const text = JSON.stringify({ version: VERSION, known, holds });
    if (text === this.#saved) return true;
    try {
      writeFileSync(`${this.path}.new`, text, { mode: 0o600, flush: true });
      renameSync(`${this.path}.new`, this.path);
      this.#saved = text;
      this.status.logOnce("record", "warn", []);
      return true;
    } catch (error) {
      this.status.logOnce("record", "warn", [`cannot save what is held, and will keep trying: ${messageOf(error)}`]);
      return false;
    }
  }
}

function isKnown({ key, byPlace }: KnownDevice): boolean {
  return keyOfShare(`${key}-0`) === key && typeof byPlace === "string";
}

function isHold({ id, api, resource, slots, taken = [] }: Allocation): boolean {
  return (
    !!keyOfShare(id) &&
    PLUGIN_APIS.includes(api) &&
    typeof resource === "string" &&
    taken.every((path) => typeof path === "string") &&
    slots.every((slot) => /^\w[\w.-]*$/.test(slot))
  );
}
