import { ApiError } from "../core/kube/api-error.ts";
import type { ApiClient } from "../core/kube/client.ts";
import type { Metadata } from "../core/kube/types.ts";
import { type Collections, type Kind, objectKey, SOURCES } from "../core/scheduling/cluster/cluster.ts";
import { createInterner } from "../core/scheduling/cluster/intern.ts";

type FactsOf<Each extends Kind> = Collections[Each] extends ReadonlyMap<string, infer Facts> | undefined
  ? Facts
  : never;

// Any other 404 means that the server is not what it should be, and must not read as an empty cluster.
const OPTIONAL = new Set([
  "devicerules",
  "configmaps",
  "deviceclasses",
  "devicetaintrules",
  "resourceclaims",
  "resourceclaimtemplates",
  "resourceslices",
]);

// As kubectl's. The server takes longer over more pages, and a command has no pod's memory limit to keep to.
const PAGE_SIZE = "500";

/** Reads the cluster for `status` and `why`, and remembers what the user may not read. */
export class ClusterReader {
  /** Resources, as an RBAC rule names them. */
  readonly forbidden = new Set<string>();

  constructor(readonly client: ApiClient) {}

  /** Undefined if the user may not read the resource, or the cluster does not have it. */
  async attempt<Result>(resource: string, read: () => Promise<Result>): Promise<Result | undefined> {
    try {
      return await read();
    } catch (error) {
      const status = error instanceof ApiError ? error.status : undefined;
      if (status === 403) this.forbidden.add(resource);
      else if (status !== 404 || !OPTIONAL.has(resource)) throw error;
      return undefined;
    }
  }

  /** Only one page of whole objects is held at a time. */
  list<Item, Kept>(
    resource: string,
    path: string,
    query: Readonly<Record<string, string>>,
    keep: (item: Item) => Kept,
  ): Promise<Kept[] | undefined> {
    return this.attempt(resource, async () => {
      const kept: Kept[] = [];
      const details = { query: { limit: PAGE_SIZE, ...query } };
      for await (const item of this.client.list<Item>(path, details)) kept.push(keep(item));
      return kept;
    });
  }

  /** Keeps what `follow` keeps of each object. `inspect` sees the whole object too. */
  async listKind<Each extends Kind, Item extends { metadata: Metadata }>(
    kind: Each,
    inspect?: (item: Item, facts: FactsOf<Each>) => void,
  ): Promise<Map<string, FactsOf<Each>> | undefined> {
    const { path, olderPaths, query = {}, keep } = SOURCES[kind];
    const intern = createInterner();
    const byKey = new Map<string, FactsOf<Each>>();
    const add = (item: Item): void => {
      const facts = keep(item, intern) as FactsOf<Each> | undefined;
      if (!facts) return;
      byKey.set(objectKey(item.metadata), facts);
      inspect?.(item, facts);
    };
    for (const each of [path, ...(olderPaths ?? [])]) {
      if (await this.list(kind, each, query, add)) return byKey;
      if (this.forbidden.has(kind)) return undefined;
    }
    // A cluster that serves such a kind at none of its paths has no such objects.
    return olderPaths && byKey;
  }

  async listKinds(kinds: Iterable<Kind>): Promise<Collections> {
    const lists = [...new Set(kinds)].map(async (kind) => [kind, await this.listKind(kind)]);
    return Object.fromEntries(await Promise.all(lists));
  }
}
