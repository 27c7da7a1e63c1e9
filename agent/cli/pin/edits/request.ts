import { isLabelKey } from "../../../core/labels/syntax.ts";
import { UsageError } from "../../../core/text/errors.ts";
import { quoted } from "../../../core/text/printable.ts";
import { chooseOne } from "../targets/choose.ts";
import { checkOptionsMapping, optionOf, setOption } from "../targets/options.ts";
import { type Change, headingOf, type Target, type TargetContainer } from "../targets/target.ts";
import { valueAt, withEdits } from "../yaml/data.ts";
import { formatPath } from "../yaml/path.ts";
import { CONTAINER } from "../yaml/shape.ts";
import { leftoversOf } from "./leftovers.ts";

/** Devices that a container asks a device plugin for. */
export interface DeviceLimit {
  readonly resource: string;
  readonly count: number;
}

export function parseDeviceLimit(name: string, prefix: string, count = 1): DeviceLimit {
  const text = name.trim();
  const resource = text.includes("/") ? text : `${prefix}/${text}`;
  // Only names are offered, and a dot marks an ID, a class or a count.
  const isUnoffered = resource.startsWith(`${prefix}/`) && resource.includes(".", prefix.length);
  if (isLabelKey(resource) && !isUnoffered && !resource.includes("kubernetes.io/")) return { resource, count };
  const forms = "a name in the config's offer, such as zigbee, or another plugin's resource, such as nvidia.com/gpu";
  throw new UsageError(`--request: expected ${forms}, got ${quoted(name)}; "hwlabel rule" gives an ID a name`);
}

/** Gives one container a limit of at least the count. */
export function requestDevice(target: Target, { resource, count }: DeviceLimit, name: string | undefined): Change {
  const { manifest } = target.resource;
  const container = chosenContainer(target, name);
  checkOptionsMapping(manifest, container, CONTAINER);
  const before = optionOf(manifest, container, "resources");
  const amountIn = (group: string): number | undefined => {
    const amount = valueAt(before, [group, resource]) ?? undefined;
    if (amount === undefined || /^\d+$/.test(String(amount))) return amount === undefined ? amount : Number(amount);
    const path = [...container.path, "resources", group, resource];
    throw new UsageError(`${headingOf(target, path)}: ${formatPath(path.slice(-3))}: expected a whole number`);
  };
  const [limit, request] = [amountIn("limits"), amountIn("requests")];
  const wanted = Math.max(count, limit ?? 0, request ?? 0);
  const state = `requests ${wanted > 1 ? `${wanted} of ` : ""}${resource}${container.name && ` in container ${container.name}`}`;

  // Kubernetes wants the request of such a resource, if there is one, to equal its limit.
  const stale = Object.entries({ limits: limit, requests: request ?? wanted }).filter(([, had]) => had !== wanted);
  const leftovers = leftoversOf(target, container, resource);
  if (stale.length === 0) return { state, edits: [], warnings: [], leftovers };
  const after = withEdits(
    before,
    stale.map(([group]) => ({ path: [group, resource], value: wanted })),
  );
  const warnings = target.containers
    .filter((other) => other !== container && !other.isInit && !container.isInit)
    .filter((other) => valueAt(optionOf(manifest, other, "resources"), ["limits", resource]))
    .map((other) => `container ${other.name} requests ${resource} too, and each container needs a device of its own`);
  return { state, edits: [setOption(manifest, container, "resources", after)], warnings, leftovers };
}

/** An init container is chosen only by name. */
function chosenContainer(target: Target, name: string | undefined): TargetContainer {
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
