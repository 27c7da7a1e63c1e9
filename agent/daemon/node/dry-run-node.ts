import type { InformerHandler } from "../../kube/informer.ts";
import type { NodeMetadata, NodePatch } from "../../kube/types/core.ts";
import type { NodeAccess } from "./own-node.ts";

/** The Node as it would be had the patches been sent, so that a dry run shows each change once. */
export class DryRunNode implements NodeAccess {
  #unsent: NodePatch = { labels: {}, annotations: {} };

  constructor(
    private readonly node: NodeAccess,
    private readonly show: (patch: NodePatch) => void,
  ) {}

  get metadata(): NodeMetadata | undefined {
    const real = this.node.metadata;
    return real && applyPatch(real, this.#unsent);
  }

  get sure(): boolean {
    return this.node.sure;
  }

  missing(): Error {
    return this.node.missing();
  }

  refresh(): Promise<unknown> {
    return this.node.refresh();
  }

  watch(listener: InformerHandler, signal: AbortSignal): Promise<void> {
    return this.node.watch(listener, signal);
  }

  async patch(patch: NodePatch): Promise<void> {
    const { labels, annotations } = this.#unsent;
    this.#unsent = { labels: { ...labels, ...patch.labels }, annotations: { ...annotations, ...patch.annotations } };
    this.show(patch);
  }
}

export function applyPatch(node: NodeMetadata, patch: NodePatch): NodeMetadata {
  const merged = (part: keyof NodePatch): Record<string, string> =>
    Object.fromEntries(
      Object.entries({ ...node[part], ...patch[part] }).filter((entry): entry is [string, string] => entry[1] !== null),
    );
  return { ...node, labels: merged("labels"), annotations: merged("annotations") };
}
