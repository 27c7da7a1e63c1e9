import type { Config } from "../core/config/config.ts";
import type { Controls, Output } from "../core/daemon/output.ts";
import type { Snapshot } from "../core/daemon/snapshot.ts";
import {
  ALLOCATIONS,
  type DeviceHolder,
  type DeviceProblem,
  formatAllocations,
  MAX_ALLOCATIONS_BYTES,
  type NodeAllocations,
  type PluginProblem,
  parseAllocations,
  type ReportedDevice,
} from "../core/inventory/allocations.ts";
import type { AnnotationMode } from "../core/inventory/annotation.ts";
import { canonical, entryOf, type InventoryEntry, withoutSerial } from "../core/inventory/entry.ts";
import { groupBy } from "../core/inventory/fold.ts";
import { Backoff } from "../core/kube/backoff.ts";
import { type ApiClient, METADATA } from "../core/kube/client.ts";
import { Informer } from "../core/kube/informer.ts";
import { TokenBucket } from "../core/kube/token-bucket.ts";
import type { Metadata, Node } from "../core/kube/types.ts";
import type { Status } from "../core/telemetry/status.ts";
import { messageOf } from "../core/text/errors.ts";
import { keyOfShare, nameOfHolder } from "./allocation/allocations.ts";
import type { Controller } from "./controller.ts";
import { type Plan, problemOfUnoffered, type Share } from "./plan.ts";
import type { Readiness } from "./telemetry.ts";

export interface AnnotationParts {
  readonly controller: Controller;
  readonly readiness: Readiness;
  readonly client: ApiClient;
  readonly node: string;
  readonly status: Status;
  readonly now: () => number;
}

interface Published {
  readonly text: string | undefined;
  readonly maxBytes: number;
}

// A plug or a new pod is several changes in quick succession, which this folds into one write.
const BATCH_MS = 1000;
const BURST = 10;
const REFILL_MS = 5000;
// The API server allows an object 256 KiB of annotations. Some is left for the agent's to grow.
const MAX_NODE_BYTES = 248 * 1024;
// A few tell that something is wrong, and more might not fit.
const MAX_PROBLEMS = 20;
const MAX_RETRY_MS = 5 * 60_000;

/** Keeps the Node's annotation `hwlabel/allocations` current. Nothing else in the plugin waits for it. */
export class AnnotationOutput implements Output {
  readonly #informer: Informer<Node, Published>;
  readonly #bucket = new TokenBucket(BURST, REFILL_MS);
  readonly #retries = new Backoff({ ceilingMs: MAX_RETRY_MS });
  #signal: AbortSignal | undefined;
  #mode: AnnotationMode | undefined;
  #report: NodeAllocations | undefined;
  /** Set while the Node differs from the report. */
  #writeAt: number | undefined;

  constructor(private readonly parts: AnnotationParts) {
    this.#informer = new Informer(parts.client, {
      path: "/api/v1/nodes",
      query: { fieldSelector: `metadata.name=${parts.node}` },
      metadataOnly: true,
      keyOf: ({ metadata }) => metadata.name,
      keep: ({ metadata }) => publishedIn(metadata),
    });
  }

  start({ signal, requeue }: Controls): void {
    this.#signal = signal;
    this.parts.controller.onPlan(requeue);
    this.parts.status.onProblemsChange(requeue);
    const onError = (error: unknown): void => {
      this.#warn("watch", error);
      requeue();
    };
    void this.#informer.run({ onChange: requeue, onError }, signal);
  }

  observe(_snapshot: Snapshot, { settings }: Config): void {
    this.#mode = settings.deviceAnnotation;
  }

  async reconcile(): Promise<number | undefined> {
    const { controller, readiness, node, status, now } = this.parts;
    const published = this.#informer.items.get(node);
    const { current } = this.#informer;
    if (!controller.plan || !this.#mode) return undefined;
    const missing = `the Node "${node}" does not exist, so ${ALLOCATIONS} is not written; see --node-name`;
    if (current) status.logOnce("annotation watch", "warn", published ? [] : [missing]);
    if (!published) return undefined;

    const wanted = this.#wanted(controller.plan, published);
    if (wanted === published.text) {
      this.#noteUpToDate();
      return undefined;
    }
    if (current) {
      this.#writeAt ??= now() + BATCH_MS;
      const waitMs = this.#writeAt > now() ? this.#writeAt - now() : this.#bucket.take(now());
      if (waitMs > 0) return now() + waitMs;
      if (await this.#write(wanted)) return undefined;
    }
    // `status` would believe the report on the Node, so the probe must tell it otherwise.
    readiness.noteReport({ isOutdated: published.text !== undefined });
    return current ? this.#writeAt : undefined;
  }

  #wanted(plan: Plan, { text, maxBytes }: Published): string | undefined {
    const { status } = this.parts;
    const previous = this.#report ?? parseAllocations(text);
    const earlier = typeof previous === "string" ? [] : previous.devices;
    this.#report = reportOf(plan, status.problems, earlier, this.#mode === "full");
    const report = this.#mode === "off" ? onlyProblems(this.#report) : this.#report;
    const wanted = report && formatAllocations(report, maxBytes);
    const fits = Buffer.byteLength(wanted ?? "") <= Math.max(0, maxBytes);
    const warnings = fits ? [] : [`the Node's other annotations leave no room for ${ALLOCATIONS}`];
    status.logOnce("annotation size", "warn", warnings);
    return fits ? wanted : undefined;
  }

  /** Returns whether it succeeded. */
  async #write(text: string | undefined): Promise<boolean> {
    const { client, node, now } = this.parts;
    const body = { metadata: { annotations: { [ALLOCATIONS]: text ?? null } } };
    try {
      const details = { body, accept: METADATA, retry: false, signal: this.#signal };
      this.#informer.noteWritten(await client.request("PATCH", `/api/v1/nodes/${node}`, details));
      this.#noteUpToDate();
      return true;
    } catch (error) {
      this.#writeAt = this.#retries.fail(now(), error);
      this.#warn("write", error);
      return false;
    }
  }

  #noteUpToDate(): void {
    this.#writeAt = undefined;
    this.#retries.reset();
    this.parts.status.logOnce("annotation write", "warn", []);
    this.parts.readiness.noteReport({ isOutdated: false });
  }

  #warn(verb: "watch" | "write", error: unknown): void {
    if (this.#signal?.aborted || (this.#mode === "off" && verb === "watch")) return;
    this.parts.status.countError("api");
    const message = `cannot ${verb} ${ALLOCATIONS}, and will keep trying; pods still get their devices: ${messageOf(error)}`;
    this.parts.status.logOnce(`annotation ${verb}`, "warn", [message]);
  }
}

function publishedIn({ annotations = {} }: Metadata): Published {
  const { [ALLOCATIONS]: text, ...others } = annotations;
  const used = Buffer.byteLength(Object.entries(others).flat().join(""));
  return { text, maxBytes: Math.min(MAX_ALLOCATIONS_BYTES, MAX_NODE_BYTES - used) };
}

/** `earlier` supplies what a restart of the plugin forgets: where a device was, and since when it has had its problem. */
function reportOf(
  plan: Plan,
  problems: readonly PluginProblem[],
  earlier: readonly ReportedDevice[],
  withSerials: boolean,
): NodeAllocations {
  const sharesByKey = groupBy(plan.shares.values(), ({ device }) => device.key);
  const heldByKey = groupBy(
    plan.allocations.filter(({ adminClaim }) => !adminClaim),
    ({ id }) => keyOfShare(id) ?? id,
  );
  const earlierByKey = new Map(earlier.map((device) => [device.id, device]));
  // A pod can hold a device that is no longer offered.
  const keys = new Set([...sharesByKey.keys(), ...heldByKey.keys()]);

  const devices = [...keys].sort().map((id): ReportedDevice => {
    const shares = sharesByKey.get(id) ?? [];
    const held = heldByKey.get(id) ?? [];
    const before = earlierByKey.get(id);
    const device = shares[0]?.device;
    const entry = device?.device ? shortEntry(entryOf(device.device)) : before?.entry;
    const problem = device ? (device.problem ?? problemOfShares(shares)) : problemOfUnoffered(id, plan);
    const since = before?.problem?.cause === problem?.cause ? before?.problem?.since : undefined;
    const holders = held.flatMap((allocation) => plan.holders.get(allocation) ?? []);
    return {
      id,
      name: device?.offer.name ?? held[0]?.resource.split("/")[1] ?? before?.name ?? "",
      entry: entry && (withSerials ? entry : withoutSerial(entry)),
      shares: device?.offer.shares ?? 0,
      held: held.length,
      free: shares.filter(({ available, allocation }) => available && !allocation).length,
      problem: problem && { ...problem, since: since ?? new Date().toISOString() },
      // A container that has several shares of the device is listed once.
      holders: [...new Map(holders.map((holder) => [nameOfHolder(holder), holder])).values()],
    };
  });
  const offers = plan.offers.map(({ name }) => name);
  // An admin claim's container is no holder, so its problem has no other place.
  const admins = plan.allocations
    .filter(({ adminClaim }) => adminClaim)
    .flatMap((each) => plan.holders.get(each) ?? []);
  const all = [...problems, ...problemsOfHolders(admins)];
  return { api: plan.api, prefix: plan.prefix, problems: all, offers, devices, omitted: 0 };
}

function shortEntry({ bus, vendorId, productId, product, serial, port }: InventoryEntry): InventoryEntry {
  return canonical({ bus, vendorId, productId, product, serial, port });
}

function problemOfShares(shares: readonly Share[]): Omit<DeviceProblem, "since"> | undefined {
  const problem = shares.find((share) => share.problem?.cause)?.problem;
  return problem?.cause && { cause: problem.cause, message: problem.message };
}

/** With `deviceAnnotation: off` no device is listed, and the annotation exists only while something is wrong. */
function onlyProblems(report: NodeAllocations): NodeAllocations | undefined {
  const problems = [...(report.problems ?? [])];
  for (const { name, held, problem, holders } of report.devices) {
    // A device that nobody holds may come and go as it likes.
    if (problem && (held > 0 || !["absent", "settling"].includes(problem.cause)))
      problems.push({ cause: problem.cause, message: `a device of ${report.prefix}/${name} ${problem.message}` });
    problems.push(...problemsOfHolders(holders));
  }
  const omitted = report.offers.length + report.devices.length;
  return problems.length > 0
    ? { ...report, problems: problems.slice(0, MAX_PROBLEMS), offers: [], devices: [], omitted }
    : undefined;
}

function problemsOfHolders(holders: readonly DeviceHolder[]): PluginProblem[] {
  const problems = new Map<string, PluginProblem>();
  for (const holder of holders) {
    const name = nameOfHolder(holder);
    if (holder.problem) problems.set(name, { ...holder.problem, message: `${name}: ${holder.problem.message}` });
  }
  return [...problems.values()].slice(0, MAX_PROBLEMS);
}
