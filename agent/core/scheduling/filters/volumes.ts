import { append, type Cluster, perCluster } from "../cluster/cluster.ts";
import { type AssignedPod, assignedPodsIn, assignedPodsOn } from "../cluster/indexes.ts";
import type { NodeFacts } from "../cluster/node-facts.ts";
import { fits } from "../cluster/placement.ts";
import type { PodFacts } from "../cluster/pod-facts.ts";
import type { VolumeFacts } from "../cluster/volume-facts.ts";
import { describeBlockingPods, type Filter, NONE, type Obstacle, OPT_IN } from "./obstacle.ts";

interface Mount {
  /** With its namespace. */
  readonly claim: string;
  readonly volume: VolumeFacts | undefined;
}

export function mountsOf(cluster: Cluster, { namespace, volumeClaims }: PodFacts): Mount[] {
  return volumeClaims.map((name) => {
    const claim = `${namespace}/${name}`;
    return { claim, volume: cluster.persistentvolumes?.get(cluster.persistentvolumeclaims?.get(claim) ?? "") };
  });
}

function driversOf(mounts: readonly Mount[]): string[] {
  return [...new Set(mounts.map(({ volume }) => volume?.csiDriver))].filter((driver) => driver !== undefined);
}

/** The scheduler's VolumeBinding and NodeVolumeLimits. */
export function volumeFilter(cluster: Cluster, pod: PodFacts, leaving: PodFacts): Filter | undefined {
  const mounts = mountsOf(cluster, pod);
  if (mounts.length === 0) return undefined;
  const drivers = driversOf(mounts);
  return (node) => [
    ...mounts.flatMap(({ claim, volume }): Obstacle[] => {
      if (!volume) return [{ cause: "unjudged", text: `the claim ${claim} has no volume to judge by` }];
      if (volume.unlisted && !pod.origin.optedIn) {
        const text = `the volume of ${claim} has ${volume.unlisted}, which is not judged`;
        return [{ cause: "unjudged", text, remedy: OPT_IN }];
      }
      if (!volume.placement || fits(volume.placement, node)) return [];
      const remedy = "Move the data to a volume that the node can reach, or plug the device in where the volume is.";
      return [{ cause: "volume", text: `cannot reach the volume of ${claim}`, remedy }];
    }),
    ...drivers.flatMap((driver) => overLimit(cluster, node, driver, mounts, leaving)),
  ];
}

function overLimit(
  cluster: Cluster,
  node: NodeFacts,
  driver: string,
  mounts: readonly Mount[],
  leaving: PodFacts,
): readonly Obstacle[] {
  const limit = cluster.csinodes?.get(node.name)?.[driver];
  if (typeof limit !== "number") return NONE;
  const staying = assignedPodsOn(cluster, node).filter(({ pod }) => pod.uid !== leaving.uid);
  const all = [...mounts, ...staying.flatMap(({ pod }) => mountsOf(cluster, pod))];
  const attached = new Set(all.filter(({ volume }) => volume?.csiDriver === driver).map(({ claim }) => claim));
  return attached.size <= limit ? NONE : [{ cause: "volume", text: `can attach only ${limit} volumes of ${driver}` }];
}

const usersIn = perCluster((cluster) => {
  const users = new Map<string, AssignedPod[]>();
  for (const assigned of assignedPodsIn(cluster)) {
    for (const name of assigned.pod.volumeClaims) append(users, `${assigned.pod.namespace}/${name}`, assigned);
  }
  return users;
});

/** What the scheduler does not look at, and leaves a pod in ContainerCreating. */
export function attachFilter(cluster: Cluster, pod: PodFacts): Filter | undefined {
  const mounts = mountsOf(cluster, pod);
  const drivers = driversOf(mounts);
  const shared = mounts
    .filter(({ volume }) => volume?.exclusive)
    .map(({ claim }) => ({
      claim,
      users:
        usersIn(cluster)
          .get(claim)
          ?.filter((user) => user.pod.uid !== pod.uid) ?? [],
    }))
    .filter(({ users }) => users.length > 0);
  if (drivers.length === 0 && shared.length === 0) return undefined;
  return (node) => {
    for (const driver of cluster.csinodes ? drivers : []) {
      if (cluster.csinodes?.get(node.name)?.[driver] !== undefined) continue;
      return [{ cause: "volume", text: `does not run the CSI driver ${driver}`, passesScheduler: true }];
    }
    for (const { claim, users } of shared) {
      const elsewhere = users.filter((user) => user.node !== node);
      if (elsewhere.length === 0) continue;
      const text = `the volume of ${claim} serves one node at a time, and ${describeBlockingPods(elsewhere)} has it on another`;
      return [{ cause: "volume", text, passesScheduler: true }];
    }
    return NONE;
  };
}

const BY_ID = "/dev/serial/by-id/usb-";

/** Paths that name no one device and hold no pod's data, and so serve as well on any node. */
const ON_ANY_NODE = [
  /^\/dev(\/(bus|bus\/usb|serial|serial\/by-id|dri|snd|dvb|input|shm|net|net\/tun|fuse|kmsg))?$/,
  /^(\/var)?\/run\/(udev|dbus)(\/|$)/,
  /^\/(sys|proc)$/,
  /^\/etc\/(localtime|timezone|machine-id|os-release|ssl\/certs)$/,
  /^(\/usr)?\/lib\/(modules|firmware)$/,
  /^\/usr\/share\/zoneinfo(\/|$)/,
];

/** The `/dev/serial/by-id` paths that a pod mounts: each names one particular device. */
export function serialPathsOf(pod: PodFacts): string[] {
  return pod.needs.hostPaths.map(tidy).filter((path) => path.startsWith(BY_ID));
}

/** Undefined if the annotation is off, or omits serials and therefore these paths. */
export function hasSerialPath({ devices }: NodeFacts, path: string): boolean | undefined {
  if (devices?.some(({ entry }) => entry.serialPaths?.includes(path))) return true;
  const usb = devices?.map(({ entry }) => entry).filter(({ bus }) => bus === "usb");
  const tellsSerials = usb?.some(({ serial }) => serial) && usb.every(({ port }) => port);
  return tellsSerials || usb?.every(({ serialPaths }) => serialPaths) ? false : undefined;
}

/** The scheduler knows nothing of host paths. */
export function hostPathFilter(cluster: Cluster, pod: PodFacts): Filter | undefined {
  const paths = [...pod.needs.hostPaths, ...mountsOf(cluster, pod).map(({ volume }) => volume?.hostPath)]
    .filter((path) => path !== undefined)
    .map(tidy)
    .filter((path) => !ON_ANY_NODE.some((pattern) => pattern.test(path)));
  if (paths.length === 0) return undefined;
  return (node) =>
    paths.flatMap((path): Obstacle[] => {
      const has = path.startsWith(BY_ID) ? hasSerialPath(node, path) : undefined;
      if (has === false)
        return [{ cause: "host-path", text: `has no ${path}`, remedy: ONE_DEVICE, passesScheduler: true }];
      if (has || pod.origin.optedIn || node.name === pod.nodeName) return [];
      return [
        {
          cause: "unjudged",
          text: `what the host path ${path} is there is not known`,
          remedy: OPT_IN,
          passesScheduler: true,
        },
      ];
    });
}

export const ONE_DEVICE =
  "The path names one device. Give that one a name with `hwlabel rule`, and select by it; or request the device as a resource in place of the host path.";

function tidy(path: string): string {
  return path.replace(/\/+/g, "/").replace(/(?<=.)\/$/, "");
}
