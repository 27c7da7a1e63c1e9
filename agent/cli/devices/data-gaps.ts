import type { NodeReport } from "../../core/inventory/node-report.ts";
import { someOf } from "../../core/text/printable.ts";

/** The Nodes whose data is absent, incomplete or stale, so that no view passes them off as having no devices. */
export class DataGaps {
  readonly nodesWithoutData: { node: string; reason: string }[] = [];
  readonly #staleNodes: string[] = [];
  readonly #withoutAgent: string[] = [];

  add({ node, gap, stale, hasAgent }: NodeReport): void {
    if (gap) this.nodesWithoutData.push({ node, reason: gap });
    if (stale) this.#staleNodes.push(node);
    if (!hasAgent) this.#withoutAgent.push(node);
  }

  lists(): Record<string, readonly unknown[]> {
    return { staleNodes: this.#staleNodes, nodesWithoutData: this.nodesWithoutData };
  }

  /** For the views that count by labels, which an agent writes even if its device annotation is off or cut short. */
  notes(nothingFound: string | false): string[] {
    const [stale, withoutAgent] = [someOf(this.#staleNodes), someOf(this.#withoutAgent)];
    return [
      nothingFound && withoutAgent ? `on the nodes that report, ${nothingFound}` : nothingFound,
      withoutAgent && `warning: no agent has run on these nodes, so their devices are unknown: ${withoutAgent}`,
      stale && `warning: these nodes are unreachable, so their data is stale: ${stale}`,
    ].filter((note): note is string => Boolean(note));
  }
}
