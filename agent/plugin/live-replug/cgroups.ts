import { readdirSync, readFileSync } from "node:fs";
import { codeOf } from "../../core/text/errors.ts";

export interface PodCgroups {
  /** The folders in which a pod's or a container's cgroup can appear. */
  readonly parents: string[];
  readonly containers: string[];
}

// `pod<UID>` under the cgroupfs driver, and `kubepods-besteffort-pod<UID>.slice` under systemd's.
const POD = /pod[0-9a-f_-]{32,}/;

/** Walks `kubepods`, which may lie in another folder that starts with `kube`, as it does under kind. */
export function findPodCgroups(root: string): PodCgroups {
  const found: PodCgroups = { parents: [], containers: [] };
  const visit = (folder: string): void => {
    found.parents.push(folder);
    const children = subfolders(folder).map((name) => `${folder}/${name}`);
    if (POD.test(folder)) found.containers.push(...children);
    else children.forEach(visit);
  };
  for (const name of subfolders(root)) if (name.startsWith("kube")) visit(`${root}/${name}`);
  return found;
}

/** One process of the container. Under systemd, crun puts them all one cgroup further down. */
export function findProcess(container: string): number | undefined {
  for (const cgroup of [container, ...subfolders(container).map((name) => `${container}/${name}`)]) {
    const pid = Number.parseInt(readFileSync(`${cgroup}/cgroup.procs`, "latin1"), 10);
    if (pid > 0) return pid;
  }
  return undefined;
}

/** None, if the cgroup has just been removed. */
function subfolders(folder: string): string[] {
  try {
    return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => (entry.isDirectory() ? entry.name : []));
  } catch (error) {
    if (codeOf(error) === "ENOENT") return [];
    throw error;
  }
}
