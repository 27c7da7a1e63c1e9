import { closeSync, openSync, statSync } from "node:fs";
import { constants } from "node:os";
import { getSystemErrorName } from "node:util";
import type koffiModule from "koffi";

/** The network namespaces of other processes. udev's events reach all listeners of one namespace, and no others. */
export interface Networks {
  /** The same for all processes that share a namespace. */
  readonly idOf: (pid: number) => number;
  /** Sends to libudev's listeners in the process's namespace, unless that is the host's. */
  readonly broadcast: (pid: number, messages: readonly Buffer[]) => void;
}

const CLONE_NEWNET = 0x40000000;
const AF_NETLINK = 16;
const SOCK_RAW = 3;
const SOCK_NONBLOCK = 0o4000;
const SOCK_CLOEXEC = 0o2000000;
const NETLINK_KOBJECT_UEVENT = 15;
// The kernel's own events go to group 1.
const UDEV_GROUP = 2;

/** It needs hostPID, and the capabilities SYS_ADMIN to enter a namespace and NET_ADMIN to send there. */
export function bindNetworks(koffi: typeof koffiModule): Networks {
  const libc = koffi.load(null);
  const setns = libc.func("setns", "int", ["int", "int"]);
  const socket = libc.func("socket", "int", ["int", "int", "int"]);
  const sendto = libc.func("sendto", "intptr_t", ["int", "const void *", "size_t", "int", "const void *", "uint32_t"]);
  const failure = (call: string): Error => new Error(`${call}: ${getSystemErrorName(-koffi.errno())}`);

  // struct sockaddr_nl: family, padding, port ID, groups.
  const address = Buffer.alloc(12);
  address.writeUInt16LE(AF_NETLINK, 0);
  address.writeUInt32LE(UDEV_GROUP, 8);

  /** A socket stays in the namespace where it was made. Only this thread moves, and it does nothing else meanwhile. */
  function socketIn(namespace: number, home: number): number | undefined {
    if (setns(namespace, CLONE_NEWNET) < 0) throw failure("setns");
    try {
      // Asked from inside, so that the answer holds even if the process has ended and another has its ID.
      if (idOf("thread-self") === idOf(1)) return undefined;
      const fd: number = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_KOBJECT_UEVENT);
      if (fd < 0) throw failure("socket");
      return fd;
    } finally {
      // biome-ignore lint/style/noRestrictedGlobals: the plugin must never go on to make its connections from inside a pod.
      if (setns(home, CLONE_NEWNET) < 0) process.abort();
    }
  }

  function broadcast(pid: number, messages: readonly Buffer[]): void {
    // Any of these would keep the pod's namespace alive if it stayed open.
    const opened: number[] = [];
    const openNamespace = (owner: number | "thread-self"): number => {
      const fd = openSync(`/proc/${owner}/ns/net`, "r");
      opened.push(fd);
      return fd;
    };
    try {
      const fd = socketIn(openNamespace(pid), openNamespace("thread-self"));
      if (fd === undefined) return;
      opened.push(fd);
      for (const message of messages) {
        const sent = sendto(fd, message, message.length, 0, address, address.length);
        // The message also goes to the kernel's own socket. Before Linux 4.18 that refuses it, after the broadcast.
        if (sent < 0 && koffi.errno() !== constants.errno.ECONNREFUSED) throw failure("sendto");
      }
    } finally {
      for (const fd of opened) closeSync(fd);
    }
  }

  return { idOf, broadcast };
}

/** Each namespace has its own files in /proc/net. Unlike /proc/1/ns/net, they take no right to inspect the process. */
function idOf(pid: number | "thread-self"): number {
  return statSync(`/proc/${pid}/net/netlink`).ino;
}
