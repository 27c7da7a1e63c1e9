import { isLabelKey } from "../../../core/labels/syntax.ts";
import { UsageError } from "../../../core/text/errors.ts";
import { quoted } from "../../../core/text/printable.ts";
import {
  type Change,
  checkOptionsMapping,
  chooseOne,
  headingOf,
  optionOf,
  setOption,
  type Target,
  type TargetContainer,
} from "../targets/target.ts";
import { formatPath, valueAt, withEdits } from "../yaml/data.ts";
import { CONTAINER } from "../yaml/shape.ts";
import { Evidence } from "./known-devices.ts";
import {
  type ClaimObjects,
  type Clue,
  claimsFor,
  deviceVolumes,
  type OfferedName,
  oldResources,
  optionEntries,
} from "./old-access.ts";

/** Devices that a container asks a device plugin for. */
export interface DeviceLimit {
  readonly resource: string;
  readonly count: number;
  /** Unless the resource is another plugin's. */
  readonly offered?: OfferedName;
}

export function parseDeviceLimit(name: string, prefix: string, count = 1): DeviceLimit {
  const text = name.trim();
  const resource = text.includes("/") ? text : `${prefix}/${text}`;
  const offered = resource.startsWith(`${prefix}/`) ? { name: resource.slice(prefix.length + 1), prefix } : undefined;
  // Only names are offered, and a dot marks an ID, a class or a count.
  if (isLabelKey(resource) && !offered?.name.includes(".") && !resource.includes("kubernetes.io/")) {
    return { resource, count, offered };
  }
  const forms = "a name in the config's offer, such as zigbee, or another plugin's resource, such as nvidia.com/gpu";
  throw new UsageError(`--request: expected ${forms}, got ${quoted(name)}; "hwlabel rule" gives an ID a name`);
}

/** Gives the container a limit of at least the count, unless one of hwlabel's claims gives it the device already. */
export function requestDevice(
  target: Target,
  container: TargetContainer,
  { resource, count, offered }: DeviceLimit,
  claimObjects: ClaimObjects,
): Change {
  const { manifest } = target.object;
  checkOptionsMapping(manifest, container, CONTAINER);
  const where = container.name && ` in container ${container.name}`;
  const claims = offered ? claimsFor(target, offered, claimObjects) : [];
  if (claims.some(({ isOurs, uses }) => isOurs && uses.some((use) => use.container === container))) {
    return { state: `claims ${resource}${where}`, edits: [], warnings: [] };
  }

  const before = optionOf(manifest, container, "resources");
  const amountIn = (group: string): number | undefined => {
    const amount = valueAt(before, [group, resource]) ?? undefined;
    if (amount === undefined) return undefined;
    if (/^\d+$/.test(String(amount))) return Number(amount);
    const path = [...container.path, "resources", group, resource];
    throw new UsageError(`${headingOf(target, path)}: ${formatPath(path.slice(-3))}: expected a whole number`);
  };
  const limit = amountIn("limits");
  const request = amountIn("requests");
  const wanted = Math.max(count, limit ?? 0, request ?? 0);
  const state = `requests ${wanted > 1 ? `${wanted} of ` : ""}${resource}${where}`;

  // Kubernetes wants the request of such a resource, if there is one, to equal its limit.
  const stale = Object.entries({ limits: limit, requests: request ?? wanted }).filter(([, had]) => had !== wanted);
  if (stale.length === 0) return { state, edits: [], warnings: [] };
  const after = withEdits(
    before,
    stale.map(([group]) => ({ path: [group, resource], value: wanted })),
  );
  const warnings = target.containers
    .filter((other) => other !== container && !other.isInit && !container.isInit)
    .filter((other) => valueAt(optionOf(manifest, other, "resources"), ["limits", resource]))
    .map((other) => `container ${other.name} requests ${resource} too, and each container needs a device of its own`);
  return { state, edits: [setOption(manifest, container, "resources", after)], warnings };
}

/** The container with that name, or else the only one that uses the device, or else the only one but init containers. */
export function chosenContainer(
  target: Target,
  name: string | undefined,
  device: DeviceLimit,
  claimObjects: ClaimObjects,
): TargetContainer {
  const [user, anotherUser] = name === undefined ? usersOf(target, device, claimObjects) : [];
  if (user && !anotherUser) return user;
  const candidates = target.containers.filter(({ isInit }) => !isInit || name !== undefined);
  const heading = (): string => headingOf(target, candidates[0]?.path ?? target.pod.path);
  const [first] = candidates;
  if (!first) {
    const remedy = "add the container's name to the file, or give a --path that ends in resources";
    throw new UsageError(`${heading()}: there is no container to give the device to; ${remedy}`);
  }
  const chosen = chooseOne(
    "container",
    candidates.map((each) => each.name),
    name,
    heading,
  );
  return candidates.find((each) => each.name === chosen) ?? first;
}

function usersOf(target: Target, { resource, offered }: DeviceLimit, claimObjects: ClaimObjects): TargetContainer[] {
  const holders = target.containers.filter((container) =>
    optionEntries(target, container, "resources", "limits").some(({ key }) => key === resource),
  );
  if (!offered) return holders;
  const isCertain = ({ evidence }: Clue): boolean => evidence === Evidence.certain;
  const claimUses = claimsFor(target, offered, claimObjects)
    .filter(isCertain)
    .flatMap(({ uses }) => uses);
  const askers = target.containers.filter(
    (container) =>
      holders.includes(container) ||
      oldResources(target, container, offered).some(isCertain) ||
      claimUses.some((use) => use.container === container),
  );
  if (askers.length > 0) return askers;
  // A mount is weaker evidence, since a chart may put a volume in every container.
  const volumes = deviceVolumes(target, offered).filter(isCertain);
  return target.containers.filter(({ name }) => volumes.some(({ mountPaths }) => mountPaths.has(name)));
}
