// Does what a runtime's hook does to add a device, as NVIDIA's: it replaces the container's device filter with its own.
// This one allows every character device, and no block device.       node device-hook.cjs CGROUP
const { openSync } = require("node:fs");
const koffi = require("/app/node_modules/koffi");

const syscall = koffi.load(null).func("long syscall(long, long, void *, long)");
const [PROG_LOAD, PROG_ATTACH, PROG_DETACH, PROG_GET_FD_BY_ID, PROG_QUERY] = [5, 8, 9, 13, 16];
const [PROG_TYPE_CGROUP_DEVICE, ATTACH_CGROUP_DEVICE, ALLOW_MULTI] = [15, 6, 2];

/** Takes the first 32-bit words of the command's attributes, and gives its result and those words afterwards. */
function bpf(command, ...words) {
  const attributes = new Uint32Array(32);
  attributes.set(words.flat());
  const result = Number(syscall(321, command, attributes, attributes.byteLength));
  if (result < 0) throw new Error(`bpf(${command}): errno ${koffi.errno()}`);
  return { result, attributes };
}
const pointerTo = (buffer) => [...new Uint32Array(BigUint64Array.of(BigInt(koffi.address(buffer))).buffer)];

// r0 = request.type; r0 >>= 1; r0 &= 1; exit. A character device has the type 2.
const program = Buffer.from("6110000000000000" + "7400000001000000" + "5400000001000000" + "9500000000000000", "hex");
const licence = Buffer.from("Apache-2.0\0");
const ids = Buffer.alloc(256);

const cgroup = openSync(process.argv[2], "r");
const count = bpf(PROG_QUERY, cgroup, ATTACH_CGROUP_DEVICE, 0, 0, pointerTo(ids), 64).attributes[6];
const loaded = bpf(PROG_LOAD, PROG_TYPE_CGROUP_DEVICE, 4, pointerTo(program), pointerTo(licence)).result;
bpf(PROG_ATTACH, cgroup, loaded, ATTACH_CGROUP_DEVICE, ALLOW_MULTI);
for (let index = 0; index < count; index++) {
  bpf(PROG_DETACH, cgroup, bpf(PROG_GET_FD_BY_ID, ids.readUInt32LE(4 * index)).result, ATTACH_CGROUP_DEVICE);
}
