import type { Status } from "../../../telemetry/status.ts";
import { Failure, messageOf } from "../../../text/errors.ts";
import { type Allocation, keyOfShare } from "../allocation/allocations.ts";
import type { Allocator } from "../allocation/allocator.ts";
import type { ContainerEdits } from "../container/container-edits.ts";
import type { DeviceState } from "../device-state.ts";
import type { CdiFolder } from "./cdi-folder.ts";
import { cdiSpec, refusingSpec } from "./cdi-spec.ts";

/** The other claims of a container, by UID or by a share that they hold. */
export interface SiblingClaims {
  readonly claims: readonly string[];
  readonly ids: readonly string[];
}

// It becomes part of a file's name and of a CDI name.
const UID = /^[0-9a-z][0-9a-z-]*$/i;

/** Keeps a current CDI spec for each claim that holds devices. All that it knows comes from the allocations. */
export class PreparedClaims {
  #failures: ReadonlyMap<string, string> = new Map();

  constructor(
    private readonly deviceState: DeviceState,
    private readonly allocator: Allocator,
    private readonly folder: CdiFolder,
    private readonly status: Pick<Status, "logOnce">,
  ) {}

  /** False while a spec on disk may be out of date. */
  upToDate = true;

  /** Throws unless the claim now has all of these shares. A claim that is prepared again keeps its paths. */
  add(claim: string, ids: readonly string[], siblings: SiblingClaims): void {
    if (!UID.test(claim)) throw new Failure(`${JSON.stringify(claim)} is not a UID`);
    this.allocator.check(ids);
    const [before] = this.#allocationsOf(claim);
    this.allocator.allocate(ids, claim, before ? before.taken : this.#pathsOf(siblings));
    this.#confirm(claim);
  }

  remove(claim: string): void {
    this.allocator.release(claim);
    this.#confirm(claim);
  }

  /** Runs at each change of the device state, before any other request is served. */
  readonly writeSpecs = (): void => {
    const claims = new Set(this.deviceState.allocations.all.flatMap(({ claim }) => claim ?? []));
    let troubles: string[];
    try {
      this.#failures = this.folder.keep(new Map([...claims].map((claim) => [claim, this.#specOf(claim)])));
      troubles = [...this.#failures.values()];
    } catch (error) {
      const trouble = `cannot keep CDI specs: ${messageOf(error)}; see --cdi-dir`;
      this.#failures = new Map([...claims].map((claim) => [claim, trouble]));
      troubles = [trouble];
    }
    this.upToDate = troubles.length === 0;
    this.status.logOnce("cdi", "error", troubles);
  };

  #confirm(claim: string): void {
    const failure = this.#failures.get(claim);
    if (failure) throw new Failure(failure);
  }

  #specOf(claim: string): object {
    const ids = this.#allocationsOf(claim).map(({ id }) => id);
    const obstacle = this.allocator.obstacle(ids);
    return obstacle ? refusingSpec(claim, ids, obstacle) : cdiSpec(claim, this.#editsOf(claim));
  }

  /** Devices of one name are numbered in the order of the claim's requests, past the paths that its siblings have. */
  #editsOf(claim: string): [string, ContainerEdits][] {
    const holds = this.#allocationsOf(claim);
    const taken = [...(holds[0]?.taken ?? [])];
    const oneOfEachDevice = new Map(holds.map(({ id }) => [keyOfShare(id), id]));
    return [...oneOfEachDevice.values()].map((id) => {
      const edits = this.allocator.editsFor([id], taken);
      taken.push(...pathsIn(edits));
      return [id, edits];
    });
  }

  #pathsOf({ claims, ids }: SiblingClaims): string[] {
    const holders = this.deviceState.allocations.all.flatMap(({ id, claim }) =>
      claim && (claims.includes(claim) || ids.includes(id)) ? [claim] : [],
    );
    return [...new Set(holders)].flatMap((claim) => this.#editsOf(claim).flatMap(([, edits]) => pathsIn(edits)));
  }

  #allocationsOf(claim: string): Allocation[] {
    return this.deviceState.allocations.all.filter((hold) => hold.claim === claim);
  }
}

function pathsIn({ devices }: ContainerEdits): string[] {
  return devices.map(({ containerPath }) => containerPath);
}
