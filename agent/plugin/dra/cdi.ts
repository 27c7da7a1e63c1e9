// A claim's devices reach its containers through a CDI spec, which the runtime reads at every start of a container.

import { mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { replaceFile } from "../../core/daemon/replace-file.ts";
import { groupBy } from "../../core/inventory/fold.ts";
import type { Status } from "../../core/telemetry/status.ts";
import { Failure, messageOf } from "../../core/text/errors.ts";
import { type Allocation, keyOfShare } from "../allocation/allocations.ts";
import { type EditParts, editsFor, whyUnusable } from "../allocator.ts";
import type { ContainerEdits, Mount } from "../container/container-edits.ts";
import type { AppliedPlan } from "../controller.ts";
import { reportProblems } from "../problems.ts";
import { type ClaimedDevice, claimedDevices, placeClaimed, rivalsByPath } from "./claim-paths.ts";

export interface ClaimSpecsParts extends EditParts {
  /** Where the runtime reads CDI specs. */
  readonly folder: string;
  readonly status: Status;
}

// A CDI vendor must start with a letter, which a prefix need not, and a node has only one plugin.
const KIND = "hwlabel/claim";
const BIND = ["bind", "ro", "nosuid", "nodev", "noexec"];
const OWN_FILE = /^hwlabel-claim-(.+)\.json(\.new)?$/;

/** What the kubelet tells the runtime to put into a container. A claim's shares of one device have one name. */
export function cdiName(claim: string, share: string): string {
  return `${KIND}=${entryName(claim, share)}`;
}

/** Keeps a current spec for each claim that holds devices. */
export class ClaimSpecs {
  /** Why a claim's spec may be out of date, by its UID. */
  #failures = new Map<string, string>();
  #upToDate = true;

  constructor(private readonly parts: ClaimSpecsParts) {}

  get upToDate(): boolean {
    return this.#upToDate;
  }

  write(plan: AppliedPlan): void {
    const allocations = plan.allocations.filter(({ api }) => api === "dra");
    const claims = groupBy(allocations, ({ claim }) => claim ?? "");
    // A spec with no allocation may be that of a running pod whose claim the checkpoint has lost.
    const knowsEveryClaim = plan.listed && !claims.has("");
    claims.delete("");

    let problems: string[];
    try {
      const files = this.#removeUnused((claim) => knowsEveryClaim && !claims.has(claim));
      this.#failures = this.#writeEach(plan, claims, files);
      problems = [...this.#failures.values()];
    } catch (error) {
      const message = `cannot keep CDI specs: ${messageOf(error)}; see --cdi-dir`;
      this.#failures = new Map([...claims.keys()].map((claim) => [claim, message]));
      problems = [message];
    }
    this.#upToDate = problems.length === 0;
    reportProblems(this.parts.status, "cdi-specs", problems);
  }

  throwIfUnwritten(claim: string): void {
    const failure = this.#failures.get(claim);
    if (failure) throw new Failure(failure);
  }

  remove(claim: string): void {
    this.#removeUnused((other) => other === claim);
  }

  /** Also removes the drafts of a killed plugin. Returns the names of the files that were in the folder. */
  #removeUnused(hasEnded: (claim: string) => boolean): Set<string> {
    const { folder } = this.parts;
    mkdirSync(folder, { recursive: true });
    const files = new Set(readdirSync(folder));
    for (const file of files) {
      const [, claim, isDraft] = OWN_FILE.exec(file) ?? [];
      if (claim && (isDraft || hasEnded(claim))) rmSync(`${folder}/${file}`, { recursive: true });
    }
    return files;
  }

  /** Returns what went wrong, by claim. */
  #writeEach(
    plan: AppliedPlan,
    claims: ReadonlyMap<string, readonly Allocation[]>,
    files: ReadonlySet<string>,
  ): Map<string, string> {
    const claimed = new Map([...claims].map(([claim, allocations]) => [claim, claimedDevices(plan, allocations)]));
    const rivals = rivalsByPath([...claimed.values()].flat());
    const failures = new Map<string, string>();
    for (const [claim, allocations] of claims) {
      const file = `hwlabel-claim-${claim}.json`;
      const path = `${this.parts.folder}/${file}`;
      try {
        const reason = allocations.map((allocation) => whyUnusable(plan, allocation, this.parts.nodes)).find(Boolean);
        const entries = reason
          ? refusingEntries(allocations, reason)
          : this.#entries(plan, claimed.get(claim) ?? [], rivals);
        const text = formatSpec(claim, entries);
        // Each write makes the runtime read every spec of the node again.
        if (files.has(file) && readFileSync(path, "utf8") === text) continue;
        replaceFile(path, text, { mode: 0o644 });
      } catch (error) {
        failures.set(claim, `cannot keep the claim's CDI spec: ${messageOf(error)}`);
      }
    }
    return failures;
  }

  #entries(plan: AppliedPlan, claimed: readonly ClaimedDevice[], rivals: ReadonlyMap<string, string[]>): SpecEntry[] {
    const reserved = new Set(claimed.flatMap(({ paths, taken }) => [...Object.values(paths).flat(), ...taken]));
    return claimed.map((each) => {
      const share = each.shares[0] ?? "";
      const edits = editsFor(plan, each.shares, this.parts, placeClaimed(each, reserved));
      const mounts = [...edits.mounts, ...witnessMounts(each.device.key, edits), ...rivalMounts(each, rivals)];
      return { share, containerEdits: toCdi({ ...edits, mounts }) };
    });
  }
}

interface SpecEntry {
  readonly share: string;
  readonly containerEdits: object;
}

function entryName(claim: string, share: string): string {
  return `${claim}_${keyOfShare(share)}`;
}

function formatSpec(claim: string, entries: readonly SpecEntry[]): string {
  const byName = new Map(entries.map(({ share, containerEdits }) => [entryName(claim, share), containerEdits]));
  const devices = [...byName].map(([name, containerEdits]) => ({ name, containerEdits }));
  return JSON.stringify({ cdiVersion: "0.5.0", kind: KIND, devices });
}

/** No container starts with these. The runtime's error quotes the path that it lacks, which tells the user why. */
function refusingEntries(allocations: readonly Allocation[], reason: string): SpecEntry[] {
  // Newer runtimes read these characters as wildcards.
  const deviceNodes = [{ path: `/dev/null/${reason.replace(/[*?[\]\\]/g, " ")}` }];
  return allocations.map(({ id }) => ({ share: id, containerEdits: { deviceNodes } }));
}

/**
 * A runtime keeps a spec's numbers until the file changes, and nothing calls the plugin when a container restarts. So
 * each number comes with a mount from the sysfs folder of this very plug: once the device has left, the container
 * cannot start, even if the plugin is down and another device has taken the number.
 */
function witnessMounts(key: string, { devices }: ContainerEdits): Mount[] {
  const witnesses = new Map(devices.filter(({ witness }) => witness).map(({ number, witness }) => [number, witness]));
  return [...witnesses].map(([number, witness]) => ({
    hostPath: `${witness}/dev`,
    containerPath: `/dev/hwlabel/.present/${key}-${number}`,
  }));
}

/**
 * The kubelet does not call the plugin for a pod whose claims other pods have already prepared. If two of those have
 * different devices at one path, the runtime would silently keep the last. So each rival for a path also mounts a file
 * at a depth of its own, `X`, `X/too` and so on. One container cannot have two of these, and its error quotes the name.
 */
function rivalMounts({ device, paths }: ClaimedDevice, rivals: ReadonlyMap<string, string[]>): Mount[] {
  const mounts: Mount[] = [];
  for (const path of Object.values(paths).flat()) {
    const depth = rivals.get(path)?.indexOf(device.key) ?? -1;
    if (depth < 0) continue;
    const name = `/dev/hwlabel/.claimed${path}/only-one-claim-of-a-container-may-have-this-path`;
    mounts.push({ hostPath: "/dev/null", containerPath: name + "/too".repeat(depth) });
  }
  return mounts;
}

function toCdi({ devices, mounts }: ContainerEdits): object {
  return {
    deviceNodes: devices.map(({ containerPath, number }) => {
      const [major, minor] = number.slice(1).split(":").map(Number);
      return { path: containerPath, type: number[0], major, minor, fileMode: 0o666, permissions: "rw" };
    }),
    mounts: mounts.map(({ hostPath, containerPath }) => ({
      hostPath,
      // CDI replaces a pod's volume that has the same path, and mounts in the order of the number of slashes. A runtime
      // takes a relative path from the root, so this one is mounted first, and the pod's own /run/udev covers it.
      containerPath: containerPath === "/run/udev" ? "run/udev" : containerPath,
      type: "bind",
      options: BIND,
    })),
  };
}
