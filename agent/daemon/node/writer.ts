import { ApiError } from "../../kube/api-error.ts";
import { TokenBucket } from "../../kube/flowcontrol/token-bucket.ts";
import type { NodePatch } from "../../kube/types/core.ts";
import { Denials, type PatchBatch } from "./denials.ts";
import { type Changes, partsOf, patchFor } from "./patch.ts";

export type SendPatch = (patch: NodePatch, dryRun: boolean) => Promise<void>;

export type Step =
  /** The Node has all that it may have. */
  | { readonly did: "nothing" }
  | { readonly did: "wait"; readonly ms: number }
  /** There may be more to send. */
  | { readonly did: "send"; readonly applied?: NodePatch };

const BURST = 20;
const REFILL_MS = 1000;
// Only new labels may use the last tokens, so that neither a noisy device nor a search delays an arrival.
const RESERVE = 10;
const SEARCH_RESERVE = 2;

/** Sends changes a request at a time within the rate limit, and keeps a denied part from holding back the others. */
export class Writer {
  readonly denials = new Denials();
  readonly #bucket = new TokenBucket(BURST, REFILL_MS);
  /** A refusal that may be no key's fault, until an empty patch has shown which. */
  #unexplained: { readonly batch: PatchBatch; readonly refusal: ApiError } | undefined;

  constructor(
    private readonly send: SendPatch,
    private readonly now: () => number,
  ) {}

  async step(changes: Changes): Promise<Step> {
    if (this.#unexplained) return this.#explain(this.#unexplained);
    for (const batch of this.denials.batches(partsOf(changes), changes.complete, this.now())) {
      const chosen = new Set(batch.parts);
      const patch = patchFor(changes, (part) => chosen.has(part));
      if (patch) return this.#write(batch, patch);
    }
    return { did: "nothing" };
  }

  async #write(batch: PatchBatch, patch: NodePatch): Promise<Step> {
    const adds = Object.values(patch.labels).some((value) => value !== null);
    const reserve = batch.kind === "suspect" ? SEARCH_RESERVE : batch.kind === "fresh" && adds ? 0 : RESERVE;
    const ms = this.#bucket.take(this.now(), reserve);
    if (ms > 0) return { did: "wait", ms };
    const refusal = await this.#refusalOf(patch, false);
    if (!refusal) {
      this.denials.noteAllowed(batch);
      return { did: "send", applied: patch };
    }
    if (batch.parts.length === 0) throw refusal;
    if (batch.kind === "fresh") this.#unexplained = { batch, refusal };
    else this.denials.noteRefused(batch, refusal.detail, this.now());
    return { did: "send" };
  }

  /** If even an empty dry run is refused, no key is to blame. */
  async #explain({ batch, refusal }: { readonly batch: PatchBatch; readonly refusal: ApiError }): Promise<Step> {
    const ms = this.#bucket.take(this.now());
    if (ms > 0) return { did: "wait", ms };
    this.#unexplained = undefined;
    if (await this.#refusalOf({ labels: {}, annotations: {} }, true)) throw refusal;
    this.denials.noteRefused(batch, refusal.detail, this.now());
    return { did: "send" };
  }

  async #refusalOf(patch: NodePatch, dryRun: boolean): Promise<ApiError | undefined> {
    try {
      await this.send(patch, dryRun);
      return undefined;
    } catch (error) {
      // Policies deny with 403 or 422, and webhooks with 400.
      if (error instanceof ApiError && [400, 403, 422].includes(error.status)) return error;
      throw error;
    }
  }
}
