import type { ApiClient } from "../../core/kube/client.ts";
import { type AllocatedDevice, RESOURCE_API, type ResourceClaim } from "../../core/kube/types.ts";
import type { Status } from "../../core/telemetry/status.ts";
import { Failure, messageOf } from "../../core/text/errors.ts";
import { type Claim, DRAPlugin } from "../api/dra_pb.ts";
import type { PodList_Container } from "../api/pod_resources_pb.ts";
import { type Implementation, implement } from "../grpc/grpc.ts";
import { cdiName } from "./cdi-spec.ts";
import type { PreparedClaims } from "./prepared-claims.ts";
import type { Pool } from "./slice-plan.ts";

export interface ClaimServiceParts {
  readonly client: ApiClient;
  readonly prepared: PreparedClaims;
  readonly listContainers: () => Promise<readonly PodList_Container[]>;
  /** Reads the devices again. Throws if this driver may give none. */
  readonly getReady: () => Promise<void>;
  readonly status: Status;
}

interface AllocatedClaim {
  readonly results: readonly AllocatedDevice[];
  /** The scheduler made this one claim for the extended resources of all of a pod's containers. */
  readonly isFromLimits: boolean;
}

const FROM_LIMITS = "resource.kubernetes.io/extended-resource-claim";

/** The kubelet's calls to one driver. Each claim has an outcome of its own, and the kubelet repeats a call that failed. */
export function claimService(pool: Pool, parts: ClaimServiceParts): Implementation {
  const { client, prepared, status } = parts;

  async function outcomes<Outcome>(claims: readonly Claim[], work: (claim: Claim) => Promise<Outcome>) {
    const byUid: Record<string, Outcome | { error: string }> = {};
    const errors: string[] = [];
    for (const claim of claims) {
      try {
        byUid[claim.uid] = await work(claim);
      } catch (error) {
        byUid[claim.uid] = { error: messageOf(error) };
        errors.push(`refused the claim ${nameOf(claim)}: ${messageOf(error)}`);
      }
    }
    status.logOnce("claims", "warn", errors);
    return { byUid };
  }

  return implement(DRAPlugin, {
    async nodePrepareResources({ claims }) {
      const containers = await parts.listContainers().catch(() => []);
      return outcomes(claims, async (claim) => {
        const { results, isFromLimits } = await allocationOf(claim, pool, client);
        await parts.getReady();
        const ids = results.map(({ device }) => device);
        // Its requests are named like `container-0-request-1`.
        const requesterOf = (request: string) => (isFromLimits ? request.replace(/-request-.*/, "") : undefined);
        const requests = results.map(({ device, request }) => ({ id: device, requester: requesterOf(request) }));
        await prepared.add(claim.uid, requests, siblingsOf(claim, claims, containers));
        status.log.info({ claim: nameOf(claim), devices: ids }, "prepared");
        return {
          devices: results.map(({ request, device }) => ({
            // A container names a request, and never one of its alternatives.
            requests: request.split("/", 1),
            pool: pool.node,
            name: device,
            cdiNames: [cdiName(claim.uid, device)],
          })),
        };
      });
    },
    nodeUnprepareResources: ({ claims }) =>
      outcomes(claims, async (claim) => {
        await prepared.remove(claim.uid);
        status.log.info({ claim: nameOf(claim) }, "released");
        return {};
      }),
  });
}

async function allocationOf(claim: Claim, { driver, node }: Pool, client: ApiClient): Promise<AllocatedClaim> {
  const path = `${RESOURCE_API}/namespaces/${claim.namespace}/resourceclaims/${claim.name}`;
  const { metadata, status } = await client.request<ResourceClaim>("GET", path, { retry: false });
  if (metadata.uid !== claim.uid) throw new Failure("it has been deleted, and another claim has its name");
  const results = status?.allocation?.devices?.results?.filter((result) => result.driver === driver) ?? [];
  if (results.length === 0) throw new Failure(`it has been allocated no device of ${driver}`);
  const foreign = results.find(({ pool }) => pool !== node);
  if (foreign) throw new Failure(`its device ${foreign.device} is on ${foreign.pool}, and this is ${node}`);
  return { results, isFromLimits: metadata.annotations?.[FROM_LIMITS] === "true" };
}

/** The claims that share a container with this one. Without the kubelet's list, all of the same pod's call may. */
function siblingsOf(claim: Claim, batch: readonly Claim[], containers: readonly PodList_Container[]) {
  const together = containers
    .filter(({ claims }) => claims.some((other) => nameOf(other) === nameOf(claim)))
    .flatMap(({ claims }) => claims);
  const names = (together.length > 0 ? together : batch).map(nameOf);
  return {
    claims: batch.filter((other) => names.includes(nameOf(other))).map(({ uid }) => uid),
    ids: together.flatMap(({ devices }) => devices.map(({ name }) => name)),
  };
}

function nameOf({ namespace, name }: Pick<Claim, "namespace" | "name">): string {
  return `${namespace}/${name}`;
}
