import { constants, endianness } from "node:os";
import { getSystemErrorName } from "node:util";
import { onReadable } from "./readable.ts";

export interface NetlinkListener {
  /** Everything that was waiting, so that a burst wakes the loop once. */
  readonly onMessages: (messages: readonly string[], overflowed: boolean) => void;
  readonly onFailure: (error: Error) => void;
}

const AF_NETLINK = 16;
const SOCK_DGRAM = 2;
const SOCK_NONBLOCK = 0o4000;
const SOCK_CLOEXEC = 0o2000000;
const NETLINK_KOBJECT_UEVENT = 15;
// Group 2 is udevd's, which a pod does not hear.
const KERNEL_GROUP = 1;
// Keeps a storm of events from blocking the event loop. The rest are read on its next turn.
const MAX_AT_ONCE = 1024;

/** Listens to the kernel's uevents on the event loop. Node's own sockets reject a netlink descriptor, so libc is called directly. */
export async function listenToKernel(listener: NetlinkListener, signal: AbortSignal): Promise<void> {
  const { default: koffi } = await import("koffi");
  const libc = koffi.load(null);
  const receive = libc.func("recv", "intptr_t", ["int", "void *", "size_t", "int"]);
  const close = libc.func("close", "int", ["int"]);
  const failure = (call: string, errno = koffi.errno()): Error =>
    new Error(`netlink ${call}: ${getSystemErrorName(-errno)}`);

  const fd: number = libc.func("socket", "int", ["int", "int", "int"])(
    AF_NETLINK,
    SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC,
    NETLINK_KOBJECT_UEVENT,
  );
  if (fd < 0) throw failure("socket");
  const address = kernelGroupAddress();
  if (libc.func("bind", "int", ["int", "const void *", "uint32_t"])(fd, address, address.length) < 0) {
    const error = failure("bind");
    close(fd);
    throw error;
  }

  const buffer = Buffer.allocUnsafeSlow(8192);
  const drain = (status: number): void => {
    const messages: string[] = [];
    let overflowed = false;
    for (let reads = 0; reads < MAX_AT_ONCE; reads++) {
      const bytes = Number(receive(fd, buffer, buffer.length, 0));
      const errno = bytes < 0 ? koffi.errno() : 0;
      if (errno === 0) messages.push(buffer.toString("latin1", 0, bytes));
      else if (errno === constants.errno.EAGAIN) break;
      else if (errno === constants.errno.ENOBUFS) overflowed = true;
      else if (errno !== constants.errno.EINTR) {
        stop();
        listener.onFailure(failure("recv", errno));
        return;
      }
    }
    // An overflow is an error on the descriptor, and libuv stops polling one that has had an error.
    if (status < 0) handle.start({ readable: true }, drain);
    listener.onMessages(messages, overflowed);
  };
  const handle = onReadable(koffi, fd, drain);
  const stop = (): void => {
    signal.removeEventListener("abort", stop);
    handle.close();
    close(fd);
  };
  signal.addEventListener("abort", stop);
}

/** struct sockaddr_nl: family, padding, port ID, groups. */
function kernelGroupAddress(): Uint8Array {
  const view = new DataView(new ArrayBuffer(12));
  view.setUint16(0, AF_NETLINK, endianness() === "LE");
  view.setUint32(8, KERNEL_GROUP, endianness() === "LE");
  return new Uint8Array(view.buffer);
}
