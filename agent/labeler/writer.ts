import type { Counter, Gauge } from "prom-client";
import { HEALTH } from "../core/inventory/health.ts";
import { ApiError } from "../core/kube/api-error.ts";
import { TokenBucket } from "../core/kube/token-bucket.ts";
import type { NodePatch } from "../core/kube/types.ts";
import type { Status } from "../core/telemetry/status.ts";
import { someOf } from "../core/text/printable.ts";
import { Denials, type PatchBatch } from "./denials.ts";
import type { Clock } from "./grace.ts";
import type { OwnNode } from "./own-node.ts";
import { annotationPart, type NodeChanges, partsOf, patchFor } from "./plan/patch.ts";
import type { Planner } from "./plan/planner.ts";

const BURST = 20;
const REFILL_MS = 1000;
// Only new labels may use the last tokens, so that neither a noisy device nor a search delays an arrival.
const RESERVE = 10;
const SEARCH_RESERVE = 2;
export const HEALTH_PART = annotationPart(HEALTH);

/** Patches the Node within the rate limit, and keeps a part that admission denies from holding back the others. */
export class NodeWriter {
  readonly denials = new Denials();
  readonly #conflicts = new ConflictDetector();
  readonly #bucket = new TokenBucket(BURST, REFILL_MS);
  readonly #denied: Gauge;
  readonly #writes: Counter;
  /** The last refusal, until an empty patch has shown whether a key caused it or every patch is refused. */
  #unexplained: { readonly batch: PatchBatch; readonly refusal: ApiError } | undefined;

  constructor(
    private readonly node: OwnNode,
    private readonly planner: Pick<Planner, "noteSending" | "noteApplied">,
    private readonly status: Status,
    private readonly clock: Clock,
  ) {
    this.#denied = status.gauge("denied_labels", "Changes that the API server denies.");
    this.#writes = status.counter("writes_total", "Patches applied to the Node.");
  }

  /** Makes at most one request. If it makes none, it gives the rate limit's wait, or 0 for nothing to send. */
  async sendNext(changes: NodeChanges): Promise<"sent" | number> {
    const now = this.clock.now();
    if (this.#unexplained) return this.#bucket.take(now) || this.#explain(this.#unexplained);
    for (const batch of this.denials.batches(partsOf(changes), changes.complete, now)) {
      const patch = patchFor(changes, new Set(batch.parts));
      if (!patch) continue;
      const adds = Object.values(patch.labels).some((value) => value !== null);
      const reserve = { fresh: adds ? 0 : RESERVE, suspect: SEARCH_RESERVE, denied: RESERVE }[batch.kind];
      return this.#bucket.take(now, reserve) || this.#write(batch, patch);
    }
    return 0;
  }

  /** Logs the denials, and makes them one of the agent's problems. Returns whether that problem has changed. */
  reportDenials(): boolean {
    const { denied, searching } = this.denials;
    const messages = [...denied].map(
      ([part, reason]) => `the API server denies ${part}, so the rest go without it: ${reason}`,
    );
    this.#denied.set(messages.length);
    this.status.logOnce("denied", "error", messages);
    // The health annotation cannot report its own denial.
    const problem = messages.find((message) => !message.includes(`denies ${HEALTH_PART},`));
    const unsure = searching ? "the API server denies a change, and the agent is finding out which" : undefined;
    return this.status.setProblem("denied", problem ?? unsure);
  }

  async #write(batch: PatchBatch, patch: NodePatch): Promise<"sent"> {
    this.planner.noteSending(patch);
    const refusal = await this.node.patch(patch, false).catch(asRefusal);
    if (!refusal) this.#noteApplied(batch, patch);
    else if (batch.parts.length === 0) throw refusal;
    else if (batch.kind === "fresh") this.#unexplained = { batch, refusal };
    else this.denials.noteRefused(batch, refusal.detail, this.clock.now());
    return "sent";
  }

  /** If even an empty dry run is refused, as RBAC would, no key is to blame. */
  async #explain({ batch, refusal }: { readonly batch: PatchBatch; readonly refusal: ApiError }): Promise<"sent"> {
    this.#unexplained = undefined;
    if (await this.node.patch({ labels: {}, annotations: {} }, true).catch(asRefusal)) throw refusal;
    this.denials.noteRefused(batch, refusal.detail, this.clock.now());
    return "sent";
  }

  #noteApplied(batch: PatchBatch, patch: NodePatch): void {
    this.denials.noteAllowed(batch);
    this.planner.noteApplied(patch);
    this.#writes.inc();
    const changes = Object.entries(patch.labels);
    const set = Object.fromEntries(changes.filter(([, value]) => value !== null));
    const removed = changes.filter(([, value]) => value === null).map(([key]) => key);
    this.status.log.info({ set, removed, annotations: Object.keys(patch.annotations) }, "updated the Node");
    const contested = this.#conflicts.noteApplied(patch, this.clock.now());
    if (contested.length > 0)
      this.status.log.warn(
        `something else keeps changing ${someOf(contested)} on this Node; kubectl get node --show-managed-fields -o yaml may say what`,
      );
  }
}

/** Admission policies deny with 403 or 422, and webhooks with 400. Any other error is thrown again. */
function asRefusal(error: unknown): ApiError {
  if (error instanceof ApiError && [400, 403, 422].includes(error.status)) return error;
  throw error;
}

const WINDOW_MS = 10 * 60_000;
// A person may undo a change once or twice. Only a controller keeps doing it.
const REPEATS = 3;

/** Detects another writer that keeps undoing the agent's changes: the agent has to send the same change repeatedly. */
class ConflictDetector {
  readonly #sent = new Map<string, { readonly value: string | null; readonly repeats: number; readonly at: number }>();

  /** Gives the keys that have just turned out to be contested. */
  noteApplied({ labels, annotations }: NodePatch, now: number): string[] {
    for (const [key, { at }] of this.#sent) if (now - at > WINDOW_MS) this.#sent.delete(key);
    const contested: string[] = [];
    for (const [key, value] of [...Object.entries(labels), ...Object.entries(annotations)]) {
      const last = this.#sent.get(key);
      const repeats = last?.value === value ? last.repeats + 1 : 1;
      this.#sent.set(key, { value, repeats, at: now });
      if (repeats === REPEATS) contested.push(key);
    }
    return contested;
  }
}
