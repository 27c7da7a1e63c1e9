import type koffiModule from "koffi";

export interface PollHandle {
  start(events: { readable: true }, callback: (status: number) => void): void;
  close(): void;
}

/** Not in koffi's documentation, and its types misdescribe the callback: hence the pinned version. */
type Poll = (fd: number, events: { readable: true }, callback: (status: number) => void) => PollHandle;

/** Waits on the event loop for a descriptor of a kind that Node's own streams reject. A negative status is an error. */
export function onReadable(koffi: typeof koffiModule, fd: number, callback: (status: number) => void): PollHandle {
  return (koffi as unknown as { node: { poll: Poll } }).node.poll(fd, { readable: true }, callback);
}
