import { ApiError } from "../../kube/api-error.ts";
import { type ApiClient, METADATA } from "../../kube/client.ts";
import { Informer, type InformerHandler } from "../../kube/informer.ts";
import type { Node, NodeMetadata, NodePatch } from "../../kube/types/core.ts";
import { Failure } from "../../text/errors.ts";

const NODES = "/api/v1/nodes";

export interface NodeAccess {
  readonly metadata: NodeMetadata | undefined;
  /** False until first read, and after a patch whose fate is unknown. */
  readonly sure: boolean;
  missing(): Error;
  refresh(): Promise<unknown>;
  patch(patch: NodePatch, dryRun: boolean): Promise<void>;
  watch(listener: InformerHandler, signal: AbortSignal): Promise<void>;
}

/** The agent's own Node, as last seen. A list by name stands in for a get, as it gives a version to watch from even when there is no Node. */
export class OwnNode implements NodeAccess {
  readonly #informer: Informer<Node, NodeMetadata>;
  #sure = false;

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

  get sure(): boolean {
    return this.#sure;
  }

  missing(): Failure {
    return new Failure(
      `the Node "${this.name}" does not exist; set --node-name or NODE_NAME to a name from kubectl get nodes`,
    );
  }

  async refresh(): Promise<void> {
    await this.#informer.refresh();
    this.#sure = true;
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
      if (!refused) this.#sure = false;
      throw error instanceof ApiError && error.status === 404 ? this.missing() : error;
    }
  }

  watch({ onChange, onError }: InformerHandler, signal: AbortSignal): Promise<void> {
    let listed = false;
    const heard = (): void => {
      // The watch's own first list saves the first pass a request.
      if (!listed) this.#sure = true;
      listed = true;
      onChange();
    };
    return this.#informer.run({ onChange: heard, onError }, signal);
  }
}
