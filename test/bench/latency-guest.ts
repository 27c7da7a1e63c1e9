// The two small programs that the benchmarks run in the guest. They share no code with the agent.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { openSync, readFileSync } from "node:fs";
import { connect } from "node:http2";
import koffi from "koffi";

const libc = koffi.load(null);
const [role, settingsFile] = process.argv.slice(2);
if (role === "witness") witness();
else await floor(JSON.parse(readFileSync(settingsFile, "utf8")));

/** Copies every uevent to the host as lines. A real-time `tr` does it, which is far quicker than Node here. */
function witness() {
  const stdio = [ueventSocket(), openSync("/dev/stream", "w"), 2];
  spawn("chrt", ["--fifo", "99", "tr", "\\000", "\\n"], { stdio, detached: true }).unref();
}

/** Sends one ready-made patch when the adapter's `add` arrives, and another on its `remove`. */
async function floor({ url, ca, token, node, port, patches }) {
  const session = connect(url, { ca });
  const send = (body: string, query = "") => {
    const stream = session.request({
      ":method": "PATCH",
      ":path": `/api/v1/nodes/${node}${query}`,
      authorization: `Bearer ${token}`,
      accept: "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
      "content-type": "application/merge-patch+json",
    });
    return once(stream.end(body).resume(), "close");
  };
  let sent = send(patches.add, "?dryRun=All");
  await sent;

  const socket = ueventSocket();
  const receive = libc.func("recv", "intptr_t", ["int", "void *", "size_t", "int"]);
  const buffer = Buffer.alloc(8192);
  const poll = koffi.node.poll(socket, { readable: true }, () => {
    receive(socket, buffer, buffer.length, 0);
    const heading = buffer.toString("latin1", 0, buffer.indexOf(0));
    const patch = heading.endsWith(`/${port}`) && patches[heading.split("@")[0]];
    if (patch) sent = sent.then(() => send(patch));
  });
  // The listener also keeps the handle from being collected, which would close it.
  session.on("close", () => poll.close());
  console.log("listening");
}

function ueventSocket(): number {
  const [AF_NETLINK, SOCK_DGRAM, NETLINK_KOBJECT_UEVENT, KERNEL_GROUP] = [16, 2, 15, 1];
  const socket = libc.func("socket", "int", ["int", "int", "int"])(AF_NETLINK, SOCK_DGRAM, NETLINK_KOBJECT_UEVENT);
  const address = new Uint32Array([AF_NETLINK, 0, KERNEL_GROUP]);
  if (libc.func("bind", "int", ["int", "const void *", "uint32_t"])(socket, address, address.byteLength) < 0) {
    throw new Error(`cannot listen to uevents: errno ${koffi.errno()}`);
  }
  return socket;
}
