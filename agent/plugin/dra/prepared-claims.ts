import { groupBy } from "../../core/inventory/fold.ts";
import type { Status } from "../../core/telemetry/status.ts";
import { Failure, messageOf } from "../../core/text/errors.ts";
import type { Allocation } from "../allocation/allocations.ts";
import type { Allocator, ShareRequest } from "../allocation/allocator.ts";
import type { DeviceState } from "../device-state.ts";
import type { CdiFolder } from "./cdi-folder.ts";
import { cdiSpec, refusingSpec } from "./cdi-spec.ts";
import { choosePaths, lastingPathsOf, type PreparedDevice, placeClaimed } from "./claim-paths.ts";
import type { StartMarks } from "./start-marks.ts";

/** The other claims of a container, by UID or by a share that they hold. */
export interface SiblingClaims {
  readonly claims: readonly string[];
  readonly ids: readonly string[];
}

export interface PreparedClaimsParts {
  readonly deviceState: DeviceState;
  readonly allocator: Allocator;
  readonly folder: CdiFolder;
  readonly marks: StartMarks;
  readonly status: Pick<Status, "logOnce">;
}

// It becomes part of a file's name and of a CDI name.
const UID = /^[0-9a-z][0-9a-z-]*$/i;

/** Keeps a current CDI spec for each claim that holds devices. All that it knows comes from the allocations. */
export class PreparedClaims {
  /** False while a spec on disk may be out of date. */
  upToDate = true;
  #failures: ReadonlyMap<string, string> = new Map();
  readonly #unpreparing = new Set<string>();

  constructor(private readonly parts: PreparedClaimsParts) {}

  /** Throws unless the claim now has all of these shares. A claim that is prepared again keeps its paths. */
  async add(claim: string, requests: readonly ShareRequest[], siblings: SiblingClaims): Promise<void> {
    if (!UID.test(claim)) throw new Failure(`${JSON.stringify(claim)} is not a UID`);
    this.parts.allocator.check(requests.map(({ id }) => id));
    const taken = this.#pathsOf(siblings);
    await this.parts.allocator.allocate(requests.map((request) => ({ ...request, claim, taken })));
    this.#throwIfUnwritten(claim);
  }

  async remove(claim: string): Promise<void> {
    this.#unpreparing.add(claim);
    await this.parts.allocator.release(claim).finally(() => this.#unpreparing.delete(claim));
    this.#throwIfUnwritten(claim);
  }

  /** Runs at each change of the device state, before that is saved and before any other request is served. */
  readonly writeSpecs = (): void => {
    const { deviceState, folder, marks, status } = this.parts;
    const all = deviceState.allocations.all.filter(({ api }) => api === "dra");
    const claims = groupBy(all, ({ claim }) => claim ?? "");
    // A spec with no allocation may be that of a running pod whose claim the checkpoint has lost.
    const knowsEveryClaim = !claims.delete("") && deviceState.allocations.listed;
    let errors: string[];
    try {
      const specs = new Map([...claims].map(([claim, allocations]) => [claim, this.#specOf(claim, allocations)]));
      this.#failures = folder.keep(specs, (claim) => knowsEveryClaim || this.#unpreparing.has(claim));
      errors = [...this.#failures.values()];
      marks.keepOnly(all);
    } catch (error) {
      const message = `cannot keep CDI specs: ${messageOf(error)}; see --cdi-dir`;
      this.#failures = new Map([...claims.keys()].map((claim) => [claim, message]));
      errors = [message];
    }
    this.upToDate = errors.length === 0;
    status.logOnce("cdi", "error", errors);
  };

  #throwIfUnwritten(claim: string): void {
    const failure = this.#failures.get(claim);
    if (failure) throw new Failure(failure);
  }

  #specOf(claim: string, allocations: readonly Allocation[]): object {
    const { allocator, marks } = this.parts;
    const ids = allocations.map(({ id }) => id);
    const obstacle = allocator.obstacle(ids);
    if (obstacle) return refusingSpec(claim, ids, obstacle);
    const claimed = this.#withPaths(allocations);
    const reserved = new Set(
      claimed.flatMap(({ allocation }) => [...lastingPathsOf(allocation), ...(allocation.taken ?? [])]),
    );
    const oneOfEachDevice = [...groupBy(claimed, ({ device }) => device.key).values()].flatMap((all) =>
      all.slice(0, 1),
    );
    return cdiSpec(
      claim,
      oneOfEachDevice.map((each) => {
        const { devices, mounts } = allocator.editsFor([each.allocation.id], placeClaimed(each, reserved));
        return [each.allocation.id, { devices, mounts: [...mounts, ...marks.mountsFor(each.allocation)] }];
      }),
    );
  }

  /** The first call for a claim chooses its paths, and records them. */
  #withPaths(allocations: readonly Allocation[]): PreparedDevice[] {
    const { deviceState } = this.parts;
    const claimed = allocations.flatMap((allocation) => {
      const device = deviceState.shares?.get(allocation.id)?.device;
      return device ? [{ allocation, device }] : [];
    });
    if (allocations.every(({ paths }) => paths)) return claimed;
    const chosen = choosePaths(claimed, deviceState.offers);
    return claimed.map(({ allocation, device }) => {
      const paths = chosen.get(device.key);
      const slots = [...new Set([...allocation.slots, ...Object.keys(paths ?? {})])];
      deviceState.allocations.update(allocation, { paths, slots });
      return { allocation: { ...allocation, paths, slots }, device };
    });
  }

  #pathsOf({ claims, ids }: SiblingClaims): string[] {
    const { all } = this.parts.deviceState.allocations;
    const siblings = new Set([...claims, ...all.flatMap(({ id, claim }) => (ids.includes(id) && claim) || [])]);
    return [...new Set(all.filter(({ claim }) => claim && siblings.has(claim)).flatMap(lastingPathsOf))];
  }
}
