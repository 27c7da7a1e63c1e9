import type { Cluster } from "../cluster/cluster.ts";
import type { NodeFacts } from "../cluster/node-facts.ts";
import type { PodFacts } from "../cluster/pod-facts.ts";
import { type Filter, type Obstacle, OPT_IN } from "./obstacle.ts";
import { mountsOf } from "./volumes.ts";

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
  const paths = [...pod.needs.hostPaths, ...mountsOf(cluster, pod).flatMap(({ volume }) => volume?.hostPath ?? [])]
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
