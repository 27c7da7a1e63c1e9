import { groupBy } from "../../core/inventory/fold.ts";
import type { ApiClient } from "../../core/kube/client.ts";
import { type AllocatedDevice, RESOURCE_API, type ResourceClaim } from "../../core/kube/types.ts";
import type { Status } from "../../core/telemetry/status.ts";
import { Failure, messageOf } from "../../core/text/errors.ts";
import { keyOfShare } from "../allocation/allocations.ts";
import type { Allocator } from "../allocator.ts";
import { type Claim, DRAPlugin } from "../api/dra_pb.ts";
import type { PodList_Container } from "../api/pod_resources_pb.ts";
import type { Controller } from "../controller.ts";
import { type Implementation, implement } from "../grpc/grpc.ts";
import { listContainers, nameOfClaim } from "../grpc/pod-resources.ts";
import type { Plan } from "../plan.ts";
import { type ClaimSpecs, cdiName } from "./cdi.ts";
import { claimedDevices, pathsOf } from "./claim-paths.ts";
import type { Pool } from "./slice-plan.ts";

export interface ClaimServiceParts {
  readonly controller: Controller;
  readonly allocator: Allocator;
  readonly claimSpecs: ClaimSpecs;
  readonly client: ApiClient;
  readonly kubeletDir: string;
  readonly status: Status;
}

interface AllocatedClaim {
  readonly results: readonly AllocatedDevice[];
  /** The scheduler made this one claim for the extended resources of all of a pod's containers. */
  readonly isFromLimits: boolean;
  readonly podUids: Record<string, string> | undefined;
}

const FROM_LIMITS = "resource.kubernetes.io/extended-resource-claim";
// It becomes part of a file's name and of a CDI name.
const UID = /^[0-9a-z][0-9a-z-]*$/i;

/** The kubelet's calls to one driver. Each claim has an outcome of its own, and the kubelet repeats a call that failed. */
export function claimService(pool: Pool, parts: ClaimServiceParts): Implementation {
  const { controller, allocator, claimSpecs, client, kubeletDir, status } = parts;

  /** A claim that is prepared again keeps its paths. */
  async function prepare(claim: Claim, batch: readonly Claim[], containers: readonly PodList_Container[]) {
    const { results, isFromLimits, podUids } = await readClaim(claim, pool, client);
    await allocator.refresh();
    const { plan } = controller;
    if (plan?.prefix !== pool.driver) throw new Failure(`the driver ${pool.driver} is now called ${plan?.prefix}`);
    if (plan.noCdi) throw new Failure(plan.noCdi);
    const ids = results.map(({ device }) => device);
    allocator.check(ids);

    const taken = pathsOfSiblings(plan, claim, batch, containers);
    const requests = results.map(({ device, request, adminAccess }) => ({
      id: device,
      claim: claim.uid,
      adminClaim: adminAccess ? nameOfClaim(claim) : undefined,
      // Its requests are named like `container-0-request-1`.
      requester: isFromLimits ? request.replace(/-request-.*/, "") : undefined,
      taken,
      podUids,
    }));
    const unplaced = requests.map((request) => ({ ...request, resource: "", slots: [] }));
    const paths = new Map(claimedDevices(plan, unplaced).map(({ device, paths }) => [device.key, paths]));
    await allocator.allocate(
      requests.map((request) => ({ ...request, paths: paths.get(keyOfShare(request.id) ?? "") })),
    );
    claimSpecs.throwIfUnwritten(claim.uid);

    status.log.info({ claim: nameOfClaim(claim), devices: ids }, "prepared");
    return {
      devices: results.map(({ request, device }) => ({
        // A container names a request, and never one of its alternatives.
        requests: request.split("/", 1),
        pool: pool.node,
        name: device,
        cdiNames: [cdiName(claim.uid, device)],
      })),
    };
  }

  async function unprepare(claim: Claim) {
    await allocator.release(claim.uid);
    claimSpecs.remove(claim.uid);
    status.log.info({ claim: nameOfClaim(claim) }, "released");
    return {};
  }

  async function outcomes<Outcome>(claims: readonly Claim[], work: (claim: Claim) => Promise<Outcome>) {
    const byUid: Record<string, Outcome | { error: string }> = {};
    const errors: string[] = [];
    for (const claim of claims) {
      try {
        byUid[claim.uid] = await work(claim);
      } catch (error) {
        byUid[claim.uid] = { error: messageOf(error) };
        errors.push(`refused the claim ${nameOfClaim(claim)}: ${messageOf(error)}`);
      }
    }
    status.logOnce("claims", "warn", errors);
    return { byUid };
  }

  return implement(DRAPlugin, {
    async nodePrepareResources({ claims }) {
      const containers = await listContainers(kubeletDir).catch(() => []);
      return outcomes(claims, (claim) => prepare(claim, claims, containers));
    },
    nodeUnprepareResources: ({ claims }) => outcomes(claims, unprepare),
  });
}

async function readClaim(claim: Claim, { driver, node }: Pool, client: ApiClient): Promise<AllocatedClaim> {
  const path = `${RESOURCE_API}/namespaces/${claim.namespace}/resourceclaims/${claim.name}`;
  const { metadata, status } = await client.request<ResourceClaim>("GET", path, { retry: false });
  if (metadata.uid !== claim.uid) throw new Failure("it has been deleted, and another claim has its name");
  if (!UID.test(claim.uid)) throw new Failure(`${JSON.stringify(claim.uid)} is not a UID`);
  const all = status?.allocation?.devices?.results ?? [];
  const results = all.filter((result) => result.driver === driver);
  if (results.length === 0) throw new Failure(`it has been allocated no device of ${driver}`);
  const foreign = results.find(({ pool }) => pool !== node);
  if (foreign) throw new Failure(`its device ${foreign.device} is on ${foreign.pool}, and this is ${node}`);

  // If the claim has another driver's devices too, a container may have asked only for those, and rightly lack ours.
  const pods = results.length === all.length ? status?.reservedFor : undefined;
  const podUids = pods && Object.fromEntries(pods.map(({ name, uid }) => [name, uid]));
  return { results, podUids, isFromLimits: metadata.annotations?.[FROM_LIMITS] === "true" };
}

/** The paths of the claims that share a container with this one. Without the kubelet's list, all of its batch may. */
function pathsOfSiblings(
  plan: Plan,
  claim: Claim,
  batch: readonly Claim[],
  containers: readonly PodList_Container[],
): string[] {
  const together = containers
    .filter(({ claims }) => claims.some((other) => nameOfClaim(other) === nameOfClaim(claim)))
    .flatMap(({ claims }) => claims);
  const names = new Set((together.length > 0 ? together : batch).map(nameOfClaim));
  const uids = new Set(batch.filter((other) => names.has(nameOfClaim(other))).map(({ uid }) => uid));
  // The kubelet's list has no UIDs, so a claim that an earlier pod prepared is found by a share that it holds.
  const ids = new Set(together.flatMap(({ devices }) => devices.map(({ name }) => name)));
  for (const { id, claim: uid, adminClaim } of plan.allocations)
    if (uid && (adminClaim ? names.has(adminClaim) : ids.has(id))) uids.add(uid);

  const siblings = plan.allocations.filter((allocation) => uids.has(allocation.claim ?? ""));
  const claims = [...groupBy(siblings, (allocation) => allocation.claim ?? "").values()];
  return [...new Set(claims.flatMap((allocations) => claimedDevices(plan, allocations)).flatMap(pathsOf))];
}
