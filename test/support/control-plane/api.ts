import { request as httpsRequest } from "node:https";
import { text } from "node:stream/consumers";
import { waitFor } from "../wait.ts";

export interface Reply {
  status: number;
  // biome-ignore lint/suspicious/noExplicitAny: any Kubernetes object, or text
  body: any;
}

interface RequestOptions {
  /** Ask as the holder of this token, not as the admin. */
  token?: string;
  /** By default JSON, and a merge patch for PATCH. */
  contentType?: string;
}

export type Api = ReturnType<typeof connectApi>;

export function connectApi(url: string, ca: string, adminToken: string) {
  /** Resolves with any status. */
  function tryRequest(method: string, path: string, body?: unknown, options: RequestOptions = {}) {
    const json = method === "PATCH" ? "application/merge-patch+json" : "application/json";
    const payload = body === undefined || typeof body === "string" ? (body ?? "") : JSON.stringify(body);
    const headers = {
      authorization: `Bearer ${options.token ?? adminToken}`,
      "content-type": options.contentType ?? json,
      "content-length": Buffer.byteLength(payload),
      "user-agent": "test",
    };
    return new Promise<Reply>((resolve, reject) => {
      httpsRequest(url + path, { method, ca, headers, agent: false, signal: AbortSignal.timeout(60_000) }, (reply) => {
        const isJson = reply.headers["content-type"]?.startsWith("application/json");
        text(reply)
          .then((said) => resolve({ status: reply.statusCode ?? 0, body: isJson ? JSON.parse(said) : said }))
          .catch(reject);
      })
        .on("error", reject)
        .end(payload);
    });
  }

  /** Resolves with the reply's body; rejects with an error that has a `status` unless the request succeeded. */
  async function request(...args: Parameters<typeof tryRequest>) {
    const { status, body } = await tryRequest(...args);
    if (status < 300) return body;
    throw Object.assign(new Error(`${args[0]} ${args[1]}: ${status} ${body.message ?? body}`), { status });
  }

  const node = (name: string) => request("GET", `/api/v1/nodes/${name}`);

  return {
    request,
    tryRequest,
    node,
    labels: async (name: string): Promise<Record<string, string>> => (await node(name)).metadata.labels ?? {},

    /** A Ready Node that takes pods, with no kubelet behind it. */
    async createNode(name: string, labels: Record<string, string> = {}) {
      const capacity = { cpu: "8", memory: "16Gi", pods: "110" };
      const status = { capacity, allocatable: capacity, conditions: [{ type: "Ready", status: "True" }] };
      await request("POST", "/api/v1/nodes", { metadata: { name, labels }, status });
      // Admission gives every new Node the not-ready taint.
      return request("PATCH", `/api/v1/nodes/${name}`, { spec: { taints: null } });
    },

    /** Grants cluster-wide RBAC rules to a user, and waits until they are in force. */
    async grant(user: string, rules: Rule[]) {
      const rbac = "/apis/rbac.authorization.k8s.io/v1";
      const role = await request("POST", `${rbac}/clusterroles`, { metadata: { generateName: "test-" }, rules });
      await request("POST", `${rbac}/clusterrolebindings`, {
        metadata: { name: role.metadata.name },
        roleRef: { kind: "ClusterRole", name: role.metadata.name },
        subjects: [{ kind: "User", name: user }],
      });
      if (rules.length === 0) return;
      const [{ apiGroups, resources, verbs, resourceNames }] = rules;
      const [resource, subresource] = resources[0].split("/");
      const resourceAttributes = {
        group: apiGroups[0],
        resource,
        subresource,
        verb: verbs[0],
        name: resourceNames?.[0],
      };
      await waitFor(`the rules of ${user} to apply`, async () => {
        const reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        return (await request("POST", reviews, { spec: { user, resourceAttributes } })).status.allowed;
      });
    },
  };
}

export interface Rule {
  apiGroups: string[];
  resources: string[];
  verbs: string[];
  resourceNames?: string[];
}

/** All that the agent may do. */
export const AGENT_RULES: Rule[] = [
  { apiGroups: [""], resources: ["nodes"], verbs: ["list", "watch", "patch"] },
  { apiGroups: [""], resources: ["events"], verbs: ["create"] },
];
