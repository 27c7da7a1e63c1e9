import type { TestNode } from "./node.ts";

/**
 * Runs files/usb-open in a pod. Gives the devices that Debian's libusb opened, as `vendor:product serial`, and each
 * error with which it was refused another. Rejects if libusb crashes.
 */
export async function openWithLibusb(node: TestNode, pod: string) {
  const lines = (await node.pods.exec(pod, "usb-open")).trim().split("\n");
  const errors = lines.flatMap((line) => /LIBUSB_ERROR_\w+/.exec(line) ?? []);
  return { opened: lines.filter((line) => !line.includes("LIBUSB_ERROR")), errors: [...new Set(errors)] };
}
