// What is left to do after `pin --request`. Only the workload's owner can be sure of each edit, so pin makes none of them.
import { quoted } from "../../../core/text/printable.ts";
import {
  type HostVolume,
  optionOf,
  optionPaths,
  type Target,
  type TargetContainer,
  waitingRollout,
} from "../targets/target.ts";
import { entriesAt, formatPath, type Path, startsWith, valueAt } from "../yaml/data.ts";
import { type DeviceUse, Evidence, isCatalogName, kindOfFile, useOf } from "./known-devices.ts";
import {
  type ClaimObjects,
  type Clue,
  claimAdvice,
  claimsFor,
  deviceVolumes,
  type OfferedName,
  oldResources,
  oldSelectors,
  optionEntries,
  type PodClaim,
  requestsOf,
  strayClaimUses,
  strongest,
} from "./old-access.ts";

/** A container that is being given one of hwlabel's devices. */
interface Move {
  readonly target: Target;
  readonly container: TargetContainer;
  readonly device: OfferedName;
}

/** Host paths of folders, for which an offer's `path` cannot stand. */
const FOLDER = /^\/dev\/(bus(\/.*)?|(serial|v4l)(\/by-\w+)?|dri|snd|dvb(\/\w+)?|input|net|usb|accel)\/?$/;

/** The offer to add, the path that the app will see, and every edit that the workload still needs. */
export function checklistOf(move: Move, claimObjects: ClaimObjects): string[] {
  const { target, container, device } = move;
  const mounted = deviceVolumes(target, device).filter((volume) => isMountedIn(volume, container));
  const volumes = strongest(mounted);
  const hasOtherDevices = mounted.length > volumes.length;
  const use = useOf(device.name) ?? kindOfFile(volumes[0]?.hostPath ?? "");
  const claims = claimsFor(target, device, claimObjects).filter(({ isOurs }) => !isOurs);

  const edits = [
    ...claims.flatMap((claim) => claimEdits(move, claim)),
    ...strayClaimUses(target, container, device).flatMap((stray) => [
      removal(move, stray.path, `it uses the claim ${quoted(stray.key)}`, stray),
      `find the claim ${quoted(stray.key)} in the pod's resourceClaims, and remove it with its template`,
    ]),
    ...oldResources(target, container, device).map((old) => removal(move, old.path, "another plugin's resource", old)),
    ...otherContainerEdits(move, claims),
    ...oldSelectors(target, device).map((old) =>
      removal(move, old.path, `it requires the label ${quoted(old.key)}`, old),
    ),
    ...volumes.flatMap((volume) => volumeEdits(move, volume, volume)),
    ...privilegeEdits(move, use, hasOtherDevices),
    ...groupEdits(move, use),
    ...userNamespaceEdits(move),
    ...rolloutEdits(move, use),
  ];
  return [
    ...offerNotes(move, use, volumes),
    ...(edits.length > 0 ? ["  Make these edits too, and remove any list or mapping that they leave empty:"] : []),
    ...[...new Set(edits)].map((edit) => `  - ${edit}`),
    ...claims.map(
      ({ source, object }) =>
        `  Or, with plugin.api: dra, keep the claim in place of the new limit. The ${source.kind} ${quoted(source.name)} ${claimAdvice(object, device)}.`,
    ),
  ];
}

function isMountedIn({ mountPaths }: HostVolume, container: TargetContainer): boolean {
  return mountPaths.size === 0 || mountPaths.has(container.name);
}

function removal({ target, container }: Move, path: Path, reason: string, clue?: Clue): string {
  const isDefault = [target.pod, container].some(
    ({ defaults }) => defaults && !defaults.exclusive && startsWith(path, defaults.path),
  );
  const condition = isDefault ? ", once nothing else needs this default" : "";
  const doubt = clue && clue.evidence < Evidence.certain ? ", if it is for this device" : "";
  return `remove ${formatPath(path)}: ${reason}${doubt}${condition}`;
}

function offerNotes(move: Move, use: DeviceUse | undefined, volumes: readonly HostVolume[]): string[] {
  const { target, container, device } = move;
  const { name } = device;
  if (name === "gpu-nvidia") return ["  hwlabel cannot give CUDA its files. For CUDA, request nvidia.com/gpu instead."];
  const oldPath = mountedFile(volumes, container);
  // The device's own by-id name is there anyway.
  const isById = oldPath === volumes[0]?.hostPath && oldPath?.startsWith("/dev/serial/by-id/");
  // AMD's own plugin gives /dev/kfd with every GPU.
  const hadKfd =
    volumes.some(({ hostPath }) => hostPath === "/dev/kfd") ||
    oldResources(target, container, device).some(({ key }) => key === "amd.com/gpu");

  const fields: string[] = [];
  if (use?.shares) fields.push(`shares: ${use.shares}`);
  if (use?.place === "/dev/bus/usb" && !isCatalogName(name)) fields.push("files: [usb]");
  if (hadKfd && name !== "kfd") fields.push("with: [kfd]");
  if (oldPath && oldPath !== use?.place && !isById) fields.push(`path: ${oldPath}`);
  const offer = fields.length > 0 ? `{name: ${name}, ${fields.join(", ")}}` : name;
  const rule = isCatalogName(name) ? "" : `, and a rule for that name, which "hwlabel rule ${name}" writes`;
  return [
    `  hwlabel's values need offer: [${offer}]${rule}.`,
    `  The app finds the device at ${oldPath ? `${oldPath}, as before` : placeOf(name, use)}.`,
  ];
}

/** Where the container has the device's one file today, if an offer's `path` could put it there too. */
function mountedFile([volume, another]: readonly HostVolume[], container: TargetContainer): string | undefined {
  if (!volume || another || FOLDER.test(volume.hostPath)) return undefined;
  const path = volume.mountPaths.get(container.name) ?? "";
  return /^\/dev(\/\w[\w.:+@=-]*)+$/.test(path) && !FOLDER.test(path) ? path : undefined;
}

function placeOf(name: string, use: DeviceUse | undefined): string {
  if (!use) return `/dev/hwlabel/${name} if it is a serial port or a camera, and otherwise at its usual path`;
  if (name === "coral") return `${use.place}, or a Coral card at /dev/apex_0`;
  return use.place ?? `/dev/hwlabel/${name}`;
}

function claimEdits(move: Move, claim: PodClaim): string[] {
  const { source, object, name } = claim;
  const described = `the ${source.kind} ${quoted(source.name)}`;
  if (object && requestsOf(object).length > 1) return [`take this device's request out of ${described}`];
  return [
    removal(move, claim.path, `the claim ${quoted(name)} would ask a second driver for the device`, claim),
    ...claim.uses.map(({ path }) => removal(move, path, `it uses the claim ${quoted(name)}`, claim)),
    `delete ${described}, once nothing else uses it`,
  ];
}

/** A limit serves one container, where a claim or the old plugin may have served several. */
function otherContainerEdits({ target, container, device }: Move, claims: readonly PodClaim[]): string[] {
  const usesDevice = (other: TargetContainer): boolean =>
    claims.some(({ uses }) => uses.some((use) => use.container.name === other.name)) ||
    oldResources(target, other, device).some(({ evidence }) => evidence === Evidence.certain);
  const hasLimit = (other: TargetContainer): boolean =>
    optionEntries(target, other, "resources", "limits").some(({ key }) => key === `${device.prefix}/${device.name}`);
  return target.containers
    .filter((other) => other.name !== container.name && usesDevice(other) && !hasLimit(other))
    .map(({ name }) => `run pin again with --container ${name}: that container uses the device too`);
}

function volumeEdits(move: Move, volume: HostVolume, clue?: Clue, reason = ""): string[] {
  const condition = volume.isShared ? ", once no other controller needs it" : "";
  return volume.entries.map(
    (path) => removal(move, path, `the hostPath ${quoted(volume.hostPath)}${reason}`, clue) + condition,
  );
}

/** `privileged` and the node's /dev and udev serve every device, so they can go only with the last that needs them. */
function privilegeEdits(move: Move, use: DeviceUse | undefined, hasOtherDevices: boolean): string[] {
  const { target, container } = move;
  const { manifest } = target.object;
  const context = optionOf(manifest, container, "securityContext");
  const edits = target.hostVolumes
    .filter(
      (volume) => /^(\/dev|(\/var)?\/run\/udev(\/data)?)\/?$/.test(volume.hostPath) && isMountedIn(volume, container),
    )
    .flatMap((volume) => volumeEdits(move, volume, undefined, " would hide what hwlabel puts there"));
  if (isTrue(valueAt(context, ["privileged"]))) {
    const reason = "it lets the container open every other device, and CRI-O can refuse it beside hwlabel's paths";
    for (const { key, path } of optionEntries(target, container, "securityContext")) {
      if (key === "privileged") edits.push(removal(move, path, reason));
    }
    const added = entriesAt(context, ["capabilities", "add"]).map(({ value }) => value);
    if (use?.capability && !added.includes(use.capability)) {
      const path = [...(optionPaths(manifest, container, "securityContext")[0] ?? []), "capabilities", "add"];
      edits.push(`add ${use.capability} to ${formatPath(path)}: the app had it through privileged`);
    }
  }
  return hasOtherDevices ? edits.map((edit) => `after moving the container's other devices, ${edit}`) : edits;
}

/** Many charts call the pod's security context `podSecurityContext`. */
function groupEdits(move: Move, use: DeviceUse | undefined): string[] {
  return ["securityContext", "podSecurityContext"]
    .flatMap((key) => optionEntries(move.target, move.target.pod, key, "supplementalGroups"))
    .filter(({ value }) => use?.groups?.includes(Number(value)))
    .map(({ path, value }) =>
      removal(move, path, `any user can open the device now, so group ${value} is needless unless a volume needs it`),
    );
}

/** In a user namespace the runtime can only bind the node's own file, and only tun's is open to every user. */
function userNamespaceEdits(move: Move): string[] {
  const { manifest } = move.target.object;
  return optionPaths(manifest, move.target.pod, "hostUsers")
    .filter((path) => valueAt(manifest.data, path) === false && move.device.name !== "tun")
    .map((path) => removal(move, path, "a pod with a user namespace of its own cannot get this device"));
}

/** The new pod of a device that is shared takes a spare share. */
function rolloutEdits({ target }: Move, use: DeviceUse | undefined): string[] {
  const rollout = waitingRollout(target);
  if (!rollout || use?.shares) return [];
  return [`${rollout.remedy}: a rolling update will wait for ever while the old pod holds the only device`];
}

function isTrue(value: unknown): boolean {
  return /^(true|yes|on)$/i.test(String(value));
}
