import { ApiError } from "../../core/kube/api-error.ts";
import { Backoff } from "../../core/kube/backoff.ts";
import type { ApiClient } from "../../core/kube/client.ts";
import { Informer } from "../../core/kube/informer.ts";
import { TokenBucket } from "../../core/kube/token-bucket.ts";
import { type Node, RESOURCE_API, type ResourceSlice, type SliceDevice } from "../../core/kube/types.ts";
import type { Status } from "../../core/telemetry/status.ts";
import { messageOf } from "../../core/text/errors.ts";
import { reportProblems } from "../problems.ts";
import { type Pool, planSlices, type SliceWrite } from "./slice-plan.ts";

export interface SlicesParts {
  readonly client: ApiClient;
  readonly status: Status;
  readonly now: () => number;
  readonly signal: AbortSignal;
  /** Someone else has changed or deleted a slice, or the API server is back. */
  readonly onChange: () => void;
}

const SLICES = `${RESOURCE_API}/resourceslices`;
const BURST = 20;
const REFILL_MS = 1000;
const RUNTIME_POLL_MS = 60_000;

/** One driver's ResourceSlices of this node. They are watched, since the kubelet deletes them whenever it starts. */
export class Slices {
  /** The API server has what the last `publish` was given. */
  upToDate = false;
  /** Undefined until the Node has been read. */
  cdi: CdiSupport | undefined;
  readonly #informer: Informer<ResourceSlice, ResourceSlice>;
  readonly #closed = new AbortController();
  readonly #signal: AbortSignal;
  readonly #bucket = new TokenBucket(BURST, REFILL_MS);
  readonly #retries = new Backoff();
  #nodeUid = "";
  #nodeReadAt = Number.NEGATIVE_INFINITY;

  constructor(
    readonly pool: Pool,
    private readonly parts: SlicesParts,
  ) {
    this.#signal = AbortSignal.any([parts.signal, this.#closed.signal]);
    this.#informer = new Informer(parts.client, {
      path: SLICES,
      query: { fieldSelector: `spec.nodeName=${pool.node},spec.driver=${pool.driver}` },
      keyOf: ({ metadata }) => `${metadata.name}`,
      keep: ({ metadata, spec }) => ({ metadata, spec }),
    });
    const onError = (error: unknown): void => this.#report("watch", error);
    void this.#informer.run({ onChange: parts.onChange, onError }, this.#signal);
  }

  get published(): SliceDevice[] {
    return [...this.#informer.items.values()].flatMap(({ spec }) => spec.devices ?? []);
  }

  /** Returns the time for another try, if one is needed. */
  async publish(wanted: () => readonly SliceDevice[], capacity: number): Promise<number | undefined> {
    const { status, now } = this.parts;
    if (!this.#informer.current) return undefined;
    reportProblems(status, "slices-watch", []);
    if (this.#retries.isWaiting(now())) return this.#retries.retryAt;
    try {
      // A runtime can be upgraded under a running pod.
      const readsNode = !this.cdi || (this.cdi.refusal && now() >= this.#nodeReadAt + RUNTIME_POLL_MS);
      if (readsNode) await this.#readNode();
      const devices = this.cdi?.refusal ? [] : wanted();
      const writes = planSlices(this.pool, devices, [...this.#informer.items.values()], capacity);
      if (writes.length > 0) {
        // A change counts once, however many slices it touches.
        const wait = this.#bucket.take(now());
        if (wait > 0) return now() + wait;
        // The garbage collector would delete the slice of a Node that has since registered again.
        if (!readsNode && writes.some(({ verb }) => verb === "create")) await this.#readNode();
        for (const write of writes) await this.#send(write);
        status.log.info({ driver: this.pool.driver, devices: devices.length }, "published");
      }
      this.#retries.reset();
      this.upToDate = true;
      reportProblems(status, "slices-write", []);
      return this.cdi?.refusal ? this.#nodeReadAt + RUNTIME_POLL_MS : undefined;
    } catch (error) {
      // The watch is about to tell of whoever wrote first.
      const raced = error instanceof ApiError && [404, 409].includes(error.status) && this.#retries.failures === 0;
      if (!raced) this.#report("write", error);
      this.upToDate &&= raced;
      return this.#retries.fail(now(), error);
    }
  }

  /** The slices stay: the kubelet deletes them if the driver is not back in 30 seconds. */
  close(): void {
    this.#closed.abort();
  }

  async #readNode(): Promise<void> {
    const node = await this.#request<Node>("GET", `/api/v1/nodes/${this.pool.node}`);
    this.#nodeUid = node.metadata.uid ?? "";
    this.#nodeReadAt = this.parts.now();
    this.cdi = cdiSupport(node.status?.nodeInfo?.containerRuntimeVersion);
    const { refusal, warning } = this.cdi;
    reportProblems(this.parts.status, "runtime", refusal ? [refusal] : []);
    this.parts.status.logOnce("runtime warning", "warn", warning ? [warning] : []);
  }

  async #send(write: SliceWrite): Promise<void> {
    if (write.verb === "create") {
      const owner = { apiVersion: "v1", kind: "Node", name: this.pool.node, uid: this.#nodeUid, controller: true };
      const metadata = { generateName: `${this.pool.driver}-`, ownerReferences: [owner] };
      return this.#informer.noteWritten(await this.#request("POST", SLICES, { metadata, spec: write.spec }));
    }
    const path = `${SLICES}/${write.slice.metadata.name}`;
    if (write.verb === "update") return this.#informer.noteWritten(await this.#request("PUT", path, write.slice));
    await this.#request("DELETE", path);
    // Until the watch tells of it, the slice would seem to need deleting again.
    this.#informer.items.delete(`${write.slice.metadata.name}`);
  }

  #request<Result>(method: string, path: string, body?: object): Promise<Result> {
    return this.parts.client.request(method, path, { body, retry: false, signal: this.#signal });
  }

  #report(verb: "watch" | "write", error: unknown): void {
    if (this.#signal.aborted) return;
    const noApi = verb === "watch" && error instanceof ApiError && error.status === 404;
    const cause = noApi
      ? "this cluster has no resource.k8s.io/v1, which came with Kubernetes 1.34; set plugin.api to device-plugin"
      : messageOf(error);
    this.parts.status.countError("api");
    reportProblems(this.parts.status, `slices-${verb}`, [
      `cannot ${verb} ResourceSlices, and will keep trying: ${cause}`,
    ]);
  }
}

export interface CdiSupport {
  /** The runtime is known to have no CDI. */
  readonly refusal?: string;
  /** It has CDI only if that was turned on, which no pod can see. */
  readonly warning?: string;
}

/** A runtime without CDI starts a pod with no device and says nothing. `runtime` is a Node's: `containerd://1.7.24`. */
export function cdiSupport(runtime = ""): CdiSupport {
  const [, name, minor] = /^(containerd|cri-o):\/\/v?1\.(\d+)/.exec(runtime) ?? [];
  if (Number(minor) < (name === "containerd" ? 7 : 23))
    return {
      refusal: `${runtime} has no CDI, and would start a claim's pod with no device, so this node offers none; upgrade the runtime, or set plugin.api to device-plugin`,
    };
  if (name === "containerd")
    return {
      warning: `${runtime} has CDI only with enable_cdi = true in its config; without that, a claim's pod starts with no device`,
    };
  if (/^(containerd|cri-o):/.test(runtime)) return {};
  return {
    warning: `cannot tell whether the runtime "${runtime}" has CDI; without it, a claim's pod starts with no device`,
  };
}
