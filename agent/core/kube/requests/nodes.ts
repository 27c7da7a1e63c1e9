import { Failure } from "../../text/errors.ts";
import { didYouMean } from "../../text/nearest.ts";
import { type ApiClient, METADATA_LIST } from "../client.ts";
import type { Metadata, Node } from "../types/core.ts";

export interface NodeChoice {
  readonly name?: string;
  /** As `kubectl -l` takes it; the server reads it. */
  readonly labelSelector?: string;
}

/** Whole Nodes, in the order of their names. Only one page of them is held at a time. */
export function streamNodes<Item extends Node = Node>(
  client: ApiClient,
  choice: NodeChoice = {},
): AsyncGenerator<Item> {
  return chosenNodes<Item>(client, choice, undefined);
}

/** The same, but only their metadata, which is a fraction of a Node. */
export async function* listNodes(client: ApiClient, name?: string, labelSelector?: string): AsyncGenerator<Metadata> {
  for await (const { metadata } of chosenNodes(client, { name, labelSelector }, METADATA_LIST)) yield metadata;
}

async function* chosenNodes<Item extends Node>(
  client: ApiClient,
  { name, labelSelector }: NodeChoice,
  accept: string | undefined,
): AsyncGenerator<Item> {
  const query = {
    ...(name !== undefined && { fieldSelector: `metadata.name=${name.replace(/[\\,=]/g, "\\$&")}` }),
    ...(labelSelector && { labelSelector }),
  };
  let found = false;
  for await (const node of client.list<Item>("/api/v1/nodes", { query, accept })) {
    found = true;
    yield node;
  }
  if (found || name === undefined) return;
  const names: string[] = [];
  for await (const node of listNodes(client)) names.push(node.name);
  if (names.includes(name)) return;
  throw new Failure(`the Node "${name}" does not exist${didYouMean(name, names) || "; see kubectl get nodes"}`);
}
