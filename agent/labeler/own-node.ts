import { ApiError } from "../core/kube/api-error.ts";
import { type ApiClient, METADATA } from "../core/kube/client.ts";
import { Informer, type InformerHandler } from "../core/kube/informer.ts";
import { type EventRecord, recordEvent } from "../core/kube/requests.ts";
import type { Node, NodeMetadata, NodePatch } from "../core/kube/types.ts";
import { Failure } from "../core/text/errors.ts";

const NODES = "/api/v1/nodes";

/**
 * The agent's own Node, as last seen. It is read with a list by name, which unlike a get gives a version to watch from
 * even when the Node does not exist.
 */
export class OwnNode {
  /** False until the Node is first read, and after a patch that may or may not have been applied. */
  synced = false;
  readonly #informer: Informer<Node, NodeMetadata>;

  constructor(
    private readonly client: ApiClient,
    readonly name: string,
  ) {
    this.#informer = new Informer(client, {
      path: NODES,
      query: { fieldSelector: `metadata.name=${name}` },
      metadataOnly: true,
      keyOf: ({ metadata }) => metadata.name,
      keep: ({ metadata: { uid, labels, annotations } }) => ({ uid, labels, annotations }),
    });
  }

  get metadata(): NodeMetadata | undefined {
    return this.#informer.items.get(this.name);
  }

  notFoundError(): Failure {
    return new Failure(
      `the Node "${this.name}" does not exist; set --node-name or NODE_NAME to a name from kubectl get nodes`,
    );
  }

  async refresh(): Promise<void> {
    await this.#informer.refresh();
    this.synced = true;
  }

  async patch(patch: NodePatch, dryRun: boolean): Promise<void> {
    try {
      const reply = await this.client.request<Node>("PATCH", `${NODES}/${this.name}`, {
        query: { fieldManager: "hwlabel", ...(dryRun && { dryRun: "All" }) },
        accept: METADATA,
        body: { metadata: patch },
        retry: false,
      });
      if (!dryRun) this.#informer.noteWritten(reply);
    } catch (error) {
      const refused = error instanceof ApiError && error.status < 500 && error.status !== 404;
      if (!refused) this.synced = false;
      throw error instanceof ApiError && error.status === 404 ? this.notFoundError() : error;
    }
  }

  recordEvent(event: EventRecord): Promise<void> {
    return recordEvent(this.client, "hwlabel", { kind: "Node", name: this.name }, event);
  }

  watch({ onChange, onError }: InformerHandler, signal: AbortSignal): Promise<void> {
    let listed = false;
    const onUpdate = (): void => {
      // The watch's own first list saves the first pass a request.
      if (!listed) this.synced = true;
      listed = true;
      onChange();
    };
    return this.#informer.run({ onChange: onUpdate, onError }, signal);
  }
}

/** Writes nothing. It shows the Node as it would be had the patches been sent, so that each change is printed once. */
export class DryRunNode extends OwnNode {
  #unsent: NodePatch = { labels: {}, annotations: {} };

  constructor(
    client: ApiClient,
    name: string,
    private readonly show: (patch: NodePatch) => void,
  ) {
    super(client, name);
  }

  override get metadata(): NodeMetadata | undefined {
    return super.metadata && applyPatch(super.metadata, this.#unsent);
  }

  override async patch(patch: NodePatch): Promise<void> {
    const { labels, annotations } = this.#unsent;
    this.#unsent = { labels: { ...labels, ...patch.labels }, annotations: { ...annotations, ...patch.annotations } };
    this.show(patch);
  }

  override async recordEvent(): Promise<void> {}
}

export function applyPatch(node: NodeMetadata, patch: NodePatch): NodeMetadata {
  const merged = (part: keyof NodePatch): Record<string, string> =>
    Object.fromEntries(
      Object.entries({ ...node[part], ...patch[part] }).filter((entry): entry is [string, string] => entry[1] !== null),
    );
  return { ...node, labels: merged("labels"), annotations: merged("annotations") };
}
