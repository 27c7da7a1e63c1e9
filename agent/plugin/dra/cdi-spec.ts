import { keyOfShare } from "../allocation/allocations.ts";
import type { ContainerEdits } from "../container/container-edits.ts";

// A CDI vendor must start with a letter, which a prefix need not, and a node has only one plugin.
const KIND = "hwlabel/claim";
const BIND = ["bind", "ro", "nosuid", "nodev", "noexec"];

/** What the kubelet tells the runtime to put into a container, for one share of a claim. */
export function cdiName(claim: string, id: string): string {
  return `${KIND}=${entryName(claim, id)}`;
}

/** A claim's spec, from what each of its shares gives. The first share of a device speaks for the others. */
export function cdiSpec(claim: string, given: readonly (readonly [id: string, ContainerEdits])[]): object {
  return specOf(given.map(([id, edits]) => [entryName(claim, id), containerEdits(id, edits)]));
}

/** A spec with which no container starts. The runtime's error quotes the path that it lacks, which tells the user why. */
export function refusingSpec(claim: string, ids: readonly string[], reason: string): object {
  // Newer runtimes read these characters as wildcards.
  const deviceNodes = [{ path: `/dev/null/${reason.replace(/[*?[\]\\]/g, " ")}` }];
  return specOf(ids.map((id) => [entryName(claim, id), { deviceNodes }]));
}

function entryName(claim: string, id: string): string {
  return `${claim}_${keyOfShare(id)}`;
}

function specOf(entries: readonly (readonly [name: string, containerEdits: object])[]): object {
  const firsts = entries.filter(([name], index) => entries.findIndex(([other]) => other === name) === index);
  return { cdiVersion: "0.5.0", kind: KIND, devices: firsts.map(([name, edits]) => ({ name, containerEdits: edits })) };
}

/**
 * A runtime keeps a spec's numbers until the file changes, and nothing calls the plugin when a container restarts. So
 * each number comes with a mount from the sysfs folder of this very plug: once the device has left, the container
 * cannot start, even if the plugin is down and another device has taken the number.
 */
function containerEdits(id: string, { devices, mounts }: ContainerEdits): object {
  const witnesses = new Map(devices.flatMap(({ number, witness }) => (witness ? [[number, witness]] : [])));
  const guards = [...witnesses].map(([number, witness]) => ({
    hostPath: `${witness}/dev`,
    containerPath: `/dev/hwlabel/.present/${keyOfShare(id)}-${number}`,
  }));
  return {
    deviceNodes: devices.map(({ containerPath, number }) => {
      const [major, minor] = number.slice(1).split(":").map(Number);
      return { path: containerPath, type: number[0], major, minor, fileMode: 0o666, permissions: "rw" };
    }),
    mounts: [...mounts, ...guards].map((mount) => ({ ...mount, type: "bind", options: BIND })),
  };
}
