import type { ApiClient } from "../core/kube/client.ts";
import type { NodeMetadata, NodePatch } from "../core/kube/types.ts";
import { OwnNode } from "./own-node.ts";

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
