import { which } from "../control-plane/tools.ts";

const DEBIAN_PACKAGES = {
  "apt-get": "apt",
  "apt-cache": "apt",
  cpio: "cpio",
  depmod: "kmod",
  "dpkg-deb": "dpkg",
  ip: "iproute2",
  mke2fs: "e2fsprogs",
  modprobe: "kmod",
  "qemu-system-aarch64": "qemu-system-arm",
  "qemu-system-x86_64": "qemu-system-x86",
  unshare: "util-linux",
};

/** The path of a program that building or running the guest needs on this machine. */
export function hostProgram(name: keyof typeof DEBIAN_PACKAGES) {
  if (process.platform !== "linux" || process.arch !== "x64") {
    throw new Error("the QEMU guest is made from this machine's packages and Node, so it needs Debian on x86-64");
  }
  const path = which(name, `${process.env.PATH}:/usr/sbin:/sbin`);
  if (!path) throw new Error(`the QEMU guest needs ${name}: on Debian, apt-get install ${DEBIAN_PACKAGES[name]}`);
  return path;
}
