import { existsSync, mkdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { Markers, parseMountTable } from "../../../agent/plugin/guard/markers.ts";
import { scratchDir } from "../../support/scratch.ts";

const recorded = (name: string) => readFileSync(join(import.meta.dirname, "../../fixtures/mount-tables", name), "utf8");
const podOf = (table: string) => /pods\/([^/]+)\/containers/.exec(table)[1];

const KEY = "usb-0403-6001-525179d33421";
const SHARE = `${KEY}-0`;
const FILE = `${KEY}.serial-1.0-ttyUSB-0`;
const DEVICE = {
  hostPath: `/run/hwlabel/devices/${KEY}/serial-1.0-ttyUSB-0/node`,
  containerPath: "/dev/hwlabel/rooted",
  permanence: "removable",
};

/** The recorded plugin, with scratch folders where it had its two mounts, and the recorded holder. */
function create() {
  const dir = realpathSync(scratchDir());
  for (const folder of ["run", "registry"]) mkdirSync(`${dir}/${folder}`);
  const own = recorded("plugin")
    .replace(" /run/hwlabel ", ` ${dir}/run `)
    .replace(" /var/lib/kubelet/plugins_registry/hwlabel rw", ` ${dir}/registry rw`);
  const markers = new Markers(`${dir}/registry/.holders`, `${dir}/run`, parseMountTable(own));
  const mounts = markers.mountsFor([SHARE], [DEVICE], [{ ...DEVICE, containerPath: "/dev/ttyUSB2" }]);
  const record = mounts[0].hostPath;
  return {
    markers,
    mounts,
    record,
    holder: recorded("holder").replace(/(?<=\.holders\/)\w+/, basename(record)),
    identify: (table: string, host = "") =>
      markers.identify(parseMountTable(table), podOf(table), () => parseMountTable(host)),
  };
}

test("a holder's mounts give its name, shares and paths, and the number that it started with", () => {
  const { mounts, holder, identify } = create();
  for (const { containerPath } of mounts) expect(holder).toContain(` ${containerPath} ro,`);
  expect(identify(holder)).toEqual({
    name: "main",
    shares: [SHARE],
    files: [{ name: FILE, paths: ["/dev/hwlabel/rooted"], kernelName: "/dev/ttyUSB2", given: "c188:2" }],
    dev: / (\S+) \/ \/dev /.exec(holder)[1],
    isPrivileged: false,
  });
});

test("a holder that has renamed the folder of its markers is still known", () => {
  const { holder, identify } = create();
  expect(identify(holder.replaceAll("/dev/hwlabel/.held", "/dev/my\\040own"))).toEqual(identify(holder));
});

test("a volume that imitates a marker, the plugin's own mounts and a view of the host's mounts make no holder", () => {
  const { holder, identify } = create();
  const underHost = holder.replaceAll(" /dev/hwlabel/", " /host/dev/hwlabel/");
  for (const table of [recorded("imitator"), recorded("plugin"), underHost])
    expect(identify(table)).toMatchObject({ shares: [], files: [] });
  // Markers that have spread to the host's /dev reach every container that mounts it.
  expect(identify(holder, holder)).toBeUndefined();
});

test("a container is not judged before the runtime has changed its root, nor by another pod's termination log", () => {
  const { markers, holder, identify } = create();
  const beforePivot = holder.replace(/^(\S+ \S+ \S+ \S+) \//gm, "$1 /run/containerd/task/rootfs/");
  expect(identify(beforePivot)).toBe("starting");
  expect(markers.identify(parseMountTable(holder), podOf(recorded("imitator")), () => [])).toBeUndefined();
});

test("a writable volume at /sys does not pass for privileged, even before the runtime has protected /proc", () => {
  const { holder, identify } = create();
  const writable = holder.replace(" /sys ro,", " /sys rw,");
  expect(identify(writable).isPrivileged).toBe(false);
  expect(identify(writable.replace(/^.* \/proc\/.*\n/gm, "")).isPrivileged).toBe(false);
  expect(identify(recorded("privileged")).isPrivileged).toBe(true);
});

test("a volume at /dev or /sys keeps a holder from being followed", () => {
  const { holder, identify } = create();
  const [devLine] = /^.* \/dev rw.*$/m.exec(holder);
  expect(identify(holder, devLine).problem).toBe("a volume covers /dev");
  expect(identify(`${holder}9 1 0:5 / /dev rw - devtmpfs udev rw\n`).problem).toBe("a volume covers /dev");
  expect(identify(`${holder}9 1 0:99 / /sys rw - fuse hung rw\n`).problem).toBe("a volume covers /sys");
});

test("with its record damaged, a holder's share and number are still known, and the next allocation mends it", () => {
  const { markers, record, holder, identify } = create();
  writeFileSync(record, "{");
  expect(identify(holder)).toMatchObject({
    shares: [SHARE],
    files: [{ name: FILE, given: "c188:2" }],
    problem: "the plugin's record of its paths is lost",
  });
  markers.mountsFor([SHARE], [DEVICE], [{ ...DEVICE, containerPath: "/dev/ttyUSB2" }]);
  expect(identify(holder).problem).toBeUndefined();
});

test("a container that cannot be marked gets no edits", () => {
  const { markers, record } = create();
  rmSync(join(record, ".."), { recursive: true });
  writeFileSync(join(record, ".."), "");
  expect(() => markers.mountsFor([SHARE], [DEVICE], [])).toThrow(".holders");
});

test("tun gets no mount from /run, and a record goes once none of its shares is needed", () => {
  const { markers, record } = create();
  const mounts = markers.mountsFor(["tun-0"], [{ ...DEVICE, permanence: "permanent" }], []);
  expect(mounts.map(({ containerPath }) => containerPath)).toEqual(["/dev/hwlabel/.held/tun-0"]);
  markers.prune((share) => share === SHARE);
  expect([existsSync(record), existsSync(mounts[0].hostPath)]).toEqual([true, false]);
});
