import { setTimeout as sleep } from "node:timers/promises";
import { ApiError } from "../core/kube/api-error.ts";
import type { ApiClient } from "../core/kube/client.ts";
import { type EventRecord, recordEvent } from "../core/kube/requests.ts";
import { type Cluster, objectKey } from "../core/scheduling/cluster/cluster.ts";
import { describeNodes, namesOf } from "../core/scheduling/cluster/node-facts.ts";
import type { PodFacts } from "../core/scheduling/cluster/pod-facts.ts";
import { type EvictionDecision, withReplacements } from "../core/scheduling/eviction.ts";
import type { Log } from "../core/telemetry/logger.ts";
import { messageOf } from "../core/text/errors.ts";
import { ClusterCache } from "./cluster-cache.ts";
import { confirmMove, evict, mayFollow } from "./evict.ts";
import { type FailedEviction, OwnerBackoff, Replacements } from "./replacements.ts";
import { type Leftover, ReviewPacer, restedAt } from "./review-pacer.ts";
import { NEVER, type StrandedPod, StrandedPods } from "./stranded-pods.ts";

export interface FollowSettings {
  readonly prefix: string;
  /** All namespaces if absent. */
  readonly namespace?: string;
  readonly dryRun: boolean;
  /** How long a move must stay right before it is made. */
  readonly delayMs: number;
  /** The least time between two evictions. */
  readonly intervalMs: number;
}

// A tick writes at most one FollowBlocked Event, so this is their rate limit too.
const TICK_MS = 250;

/** Evicts, one at a time, the pods whose replacement would have a working device. The others get an Event. */
export class FollowController {
  readonly #cache: ClusterCache;
  readonly #stranded: StrandedPods;
  readonly #replacements = new Replacements();
  readonly #backoff = new OwnerBackoff();
  readonly #pacer = new ReviewPacer();
  #watching = false;
  #summary = "";
  #nextEvictionAt = 0;

  constructor(
    private readonly client: ApiClient,
    private readonly settings: FollowSettings,
    private readonly log: Log,
  ) {
    this.#cache = new ClusterCache(client, settings.prefix, () => this.#pacer.noteChange(performance.now()), log);
    this.#stranded = new StrandedPods(settings.delayMs);
  }

  async run(stop: AbortSignal): Promise<void> {
    const ticks = async (): Promise<void> => {
      while (!stop.aborted) {
        await this.#tick(stop);
        await sleep(TICK_MS, undefined, { signal: stop }).catch(() => {});
      }
    };
    await Promise.all([this.#cache.run(stop), ticks()]);
  }

  async #tick(stop: AbortSignal): Promise<void> {
    const wasWatching = this.#watching;
    this.#watching = this.#cache.ready;
    if (!this.#watching) return;
    if (!wasWatching) {
      const { nodes, pods } = this.#cache.snapshot();
      this.log.info({ nodes: nodes.size, pods: pods?.size }, "watching");
    }
    if (this.#pacer.isDue(performance.now())) await this.#review(stop);

    const now = performance.now();
    const moving = now >= this.#nextEvictionAt && this.#stranded.due("target", now);
    if (moving && !stop.aborted) {
      const failed = this.#backoff.check(moving.pod, this.#stranded.movable, now);
      if (failed) return this.#backOff(moving, failed, stop);
      await this.#move(moving, stop);
      this.#nextEvictionAt = Math.max(this.#nextEvictionAt, restedAt(now, performance.now()));
    }
    const staying = this.#stranded.due("stay", now);
    if (staying?.stay && !stop.aborted) {
      if (await this.#reportBlocked(staying, staying.stay.cause, `Not evicted: ${staying.stay.reason}`, stop))
        staying.dueAt = NEVER;
      else postpone(staying);
    }
  }

  #snapshot(): Cluster {
    const cluster = this.#cache.snapshot();
    return withReplacements(cluster, this.#replacements.update(cluster, performance.now()));
  }

  async #review(stop: AbortSignal): Promise<void> {
    this.#pacer.begin(performance.now());
    const { namespace, dryRun } = this.settings;
    const cluster = this.#snapshot();
    const pods = [...(cluster.pods?.values() ?? [])].filter(
      (pod) => mayFollow(pod) && pod.namespace === (namespace ?? pod.namespace),
    );
    const closed = await this.#stranded.review(cluster, pods, stop);
    if (dryRun) for (const uid of closed) this.#replacements.forget(uid);
    this.#pacer.end(performance.now(), this.#leftover());

    const { counts, complete } = this.#stranded;
    if (!complete || JSON.stringify(counts) === this.#summary) return;
    this.#summary = JSON.stringify(counts);
    this.log.info(counts, "judged the pods");
  }

  #leftover(): Leftover {
    if (!this.#stranded.complete) return "pods";
    return this.#replacements.waiting ? "replacements" : "nothing";
  }

  async #move(moving: StrandedPod, stop: AbortSignal): Promise<void> {
    const { pod, target = "" } = moving;
    const { dryRun } = this.settings;
    const cluster = this.#snapshot();
    let decision: EvictionDecision | undefined;
    try {
      if (this.#cache.ready) decision = await confirmMove(this.client, cluster, pod, target, { dryRun, signal: stop });
    } catch (error) {
      if (!stop.aborted) this.log.warn({ pod: objectKey(pod), error: messageOf(error) }, "cannot check the move");
    }
    if (!decision) return postpone(moving);

    const why = `${decision.loss.summary}, and the pod fits ${describeNodes(decision.targets)}`;
    // No scheduler will choose in a dry run, so assume that the pod goes to one node.
    this.#replacements.forget(pod.uid);
    this.#replacements.expect(cluster, pod, dryRun ? [target] : namesOf(decision.targets));
    this.#pacer.noteChange(performance.now());
    if (!dryRun) return this.#evict(cluster, moving, why, stop);
    moving.dueAt = NEVER;
    this.log.info({ pod: objectKey(pod), why }, "would evict the pod");
  }

  async #evict(cluster: Cluster, moving: StrandedPod, why: string, stop: AbortSignal): Promise<void> {
    const { pod } = moving;
    try {
      await evict(this.client, pod, stop);
    } catch (error) {
      postpone(moving, error);
      if (error instanceof ApiError && error.status <= 500) {
        this.#replacements.forget(pod.uid);
        const isGone = error.status === 404 || error.status === 409;
        if (!isGone)
          await this.#reportBlocked(moving, "refused", `Cannot follow its device yet: ${error.detail}`, stop);
        return;
      }
      // With no clear refusal, the eviction may have happened.
      this.#noteEviction(cluster, moving);
      this.#replacements.doubt(pod.uid, performance.now());
      if (!stop.aborted) this.log.warn({ pod: objectKey(pod), error: messageOf(error) }, "cannot evict the pod yet");
      return;
    }
    moving.dueAt = NEVER;
    this.#noteEviction(cluster, moving);
    await this.#record(pod, { type: "Normal", reason: "FollowingDevice", message: `Evicted: ${why}` }, stop);
    this.log.info({ pod: objectKey(pod), why }, "evicted the pod");
  }

  #noteEviction(cluster: Cluster, moving: StrandedPod): void {
    this.#nextEvictionAt = performance.now() + this.settings.intervalMs;
    this.#backoff.record(cluster, moving.pod, performance.now());
  }

  async #backOff(moving: StrandedPod, failed: FailedEviction, stop: AbortSignal): Promise<void> {
    const { evicted, replacement, retryAt } = failed;
    const seconds = Math.ceil((retryAt - performance.now()) / 1000);
    const message =
      `Not evicted: evicting ${evicted} did not help, as the new pod ${replacement} lacks its device too. ` +
      `Backing off for ${seconds} s before the next eviction for ${moving.pod.origin.workload}.`;
    if (await this.#reportBlocked(moving, "back-off", message, stop)) moving.dueAt = retryAt;
    else postpone(moving);
  }

  /** Records one Event for each cause of staying. Returns false if that must be retried. */
  async #reportBlocked(staying: StrandedPod, cause: string, message: string, stop: AbortSignal): Promise<boolean> {
    if (staying.reported.includes(cause)) return true;
    const event: EventRecord = { type: "Warning", reason: "FollowBlocked", message, key: cause };
    const isRecorded = this.settings.dryRun || (await this.#record(staying.pod, event, stop));
    if (isRecorded || staying.retries.failures === 0)
      this.log.warn({ pod: objectKey(staying.pod), why: message }, "the pod stays");
    if (isRecorded) staying.reported = [...staying.reported, cause];
    return isRecorded;
  }

  /** Returns false if the Event was not recorded, and a retry may work. */
  async #record({ namespace, name, uid }: PodFacts, event: EventRecord, stop: AbortSignal): Promise<boolean> {
    const client: Pick<ApiClient, "request"> = {
      request: (method, path, details) => this.client.request(method, path, { ...details, signal: stop }),
    };
    try {
      await recordEvent(client, "hwlabel-follow", { kind: "Pod", namespace, name, uid }, event);
      return true;
    } catch (error) {
      if (!stop.aborted)
        this.log.warn({ pod: objectKey({ namespace, name }), error: messageOf(error) }, "cannot record the Event");
      return error instanceof ApiError && error.status === 403;
    }
  }
}

function postpone(stranded: StrandedPod, error?: unknown): void {
  stranded.dueAt = stranded.retries.fail(performance.now(), error);
}
