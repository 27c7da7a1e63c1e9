import type { Config } from "../../core/config/config.ts";
import type { Controls, Output } from "../../core/daemon/output.ts";
import type { Snapshot } from "../../core/daemon/snapshot.ts";
import {
  ALLOCATIONS,
  formatAllocations,
  MAX_ALLOCATIONS_BYTES,
  type NodeAllocations,
  parseAllocations,
} from "../../core/inventory/allocations.ts";
import type { AnnotationMode } from "../../core/inventory/annotation.ts";
import { backoffMs } from "../../core/kube/backoff.ts";
import { type ApiClient, METADATA } from "../../core/kube/client.ts";
import { Informer } from "../../core/kube/informer.ts";
import { TokenBucket } from "../../core/kube/token-bucket.ts";
import type { Metadata, Node } from "../../core/kube/types.ts";
import type { Status } from "../../core/telemetry/status.ts";
import { messageOf } from "../../core/text/errors.ts";
import type { Staleness } from "../allocation/staleness.ts";
import type { DeviceState } from "../device-state.ts";
import { reportAllocations } from "./report.ts";

export interface AnnotationParts {
  readonly deviceState: DeviceState;
  readonly staleness: Staleness;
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
const [BURST, REFILL_MS] = [10, 5000];
// The API server allows an object 256 KiB of annotations. Some is left for the agent's to grow.
const MAX_NODE_BYTES = 248 * 1024;
const MAX_RETRY_MS = 5 * 60_000;

/** Keeps the Node's annotation `hwlabel/allocations` current. Nothing else in the plugin waits for it. */
export class AnnotationOutput implements Output {
  readonly #informer: Informer<Node, Published>;
  readonly #bucket = new TokenBucket(BURST, REFILL_MS);
  #signal: AbortSignal | undefined;
  #mode: AnnotationMode | undefined;
  #report: NodeAllocations | undefined;
  /** Set while the Node differs from the report. */
  #writeAt: number | undefined;
  #failures = 0;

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
    this.parts.deviceState.onChange(requeue);
    void this.#informer.run({ onChange: requeue, onError: (error) => this.#warn("watch", error) }, signal);
  }

  observe(_snapshot: Snapshot, { settings }: Config): void {
    this.#mode = settings.deviceAnnotation;
  }

  async reconcile(): Promise<number | undefined> {
    const { deviceState, node, status, now } = this.parts;
    if (!this.#informer.current || !deviceState.shares || !this.#mode) return undefined;
    const published = this.#informer.items.get(node);
    const missing = `the Node "${node}" does not exist, so ${ALLOCATIONS} is not written; see --node-name`;
    status.logOnce("annotation watch", "warn", published ? [] : [missing]);
    if (!published) return undefined;

    const wanted = this.#wanted(published);
    if (wanted === published.text) {
      [this.#writeAt, this.#failures] = [undefined, 0];
      return undefined;
    }
    this.#writeAt ??= now() + BATCH_MS;
    const waitMs = this.#writeAt > now() ? this.#writeAt - now() : this.#bucket.take(now());
    if (waitMs > 0) return now() + waitMs;
    await this.#write(wanted);
    return this.#writeAt;
  }

  #wanted({ text, maxBytes }: Published): string | undefined {
    if (this.#mode === "off") return undefined;
    const previous = this.#report ?? parseAllocations(text);
    const { deviceState, staleness, status } = this.parts;
    const readable = typeof previous === "string" ? undefined : previous;
    this.#report = reportAllocations(deviceState, staleness, readable, this.#mode === "full");
    const wanted = formatAllocations(this.#report, maxBytes);
    const fits = Buffer.byteLength(wanted) <= maxBytes;
    const warnings = fits ? [] : [`the Node's other annotations leave no room for ${ALLOCATIONS}`];
    status.logOnce("annotation size", "warn", warnings);
    return fits ? wanted : undefined;
  }

  async #write(text: string | undefined): Promise<void> {
    const { client, node, status, now } = this.parts;
    const body = { metadata: { annotations: { [ALLOCATIONS]: text ?? null } } };
    try {
      const details = { body, accept: METADATA, retry: false, signal: this.#signal };
      this.#informer.noteWritten(await client.request("PATCH", `/api/v1/nodes/${node}`, details));
      [this.#writeAt, this.#failures] = [undefined, 0];
      status.logOnce("annotation write", "warn", []);
    } catch (error) {
      this.#writeAt = now() + backoffMs(++this.#failures, error, { ceilingMs: MAX_RETRY_MS });
      this.#warn("write", error);
    }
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
