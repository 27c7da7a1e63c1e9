import { createHash } from "node:crypto";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { run } from "../control-plane/run.ts";
import { IMAGE_NAME } from "../image/image.ts";
import { copyProduct } from "./agent.ts";
import type { Guest } from "./guest.ts";

/** An archive for `ctr images import`, of one layer that `fill` writes. */
export async function buildImage(guest: Guest, names: string[], config: object, fill: (root: string) => void) {
  const cwd = mkdtempSync(join(guest.share, "image-"));
  mkdirSync(join(cwd, "root"));
  fill(join(cwd, "root"));
  await run("tar", ["-cf", "layer.tar", "--owner=0", "--group=0", "--mode=a+rX", "-C", "root", "."], { cwd });
  const layer = createHash("sha256").update(readFileSync(join(cwd, "layer.tar")));
  const rootfs = { type: "layers", diff_ids: [`sha256:${layer.digest("hex")}`] };
  writeFileSync(join(cwd, "config.json"), JSON.stringify({ os: "linux", architecture: "amd64", config, rootfs }));
  const manifest = [{ Config: "config.json", RepoTags: names, Layers: ["layer.tar"] }];
  writeFileSync(join(cwd, "manifest.json"), JSON.stringify(manifest));
  await run("tar", ["-cf", "image.tar", "manifest.json", "config.json", "layer.tar"], { cwd });
  return join(cwd, "image.tar");
}

/**
 * The bundle under test, by the name of the Dockerfile's image, for containers that borrow the guest's /usr. The real
 * image takes an emulated machine minutes to load, and this one seconds.
 */
export function buildThinProduct(guest: Guest, name = IMAGE_NAME, dist?: string) {
  const config = {
    Entrypoint: ["node", "/app/dist/hwlabel.js"],
    Cmd: ["run"],
    Env: ["PATH=/usr/sbin:/usr/bin:/app"],
    User: "65532:65532",
  };
  return buildImage(guest, [name], config, (root) => {
    copyProduct(join(root, "app"), dist);
    for (const tool of ["usb-send", "usb-open"])
      cpSync(join(import.meta.dirname, "files", tool), join(root, "app", tool));
    // NUT wants its user to exist, and ALSA's mixer its group.
    mkdirSync(join(root, "etc"));
    writeFileSync(join(root, "etc/passwd"), "root:x:0:0::/:/bin/sh\nnut:x:1000:1000::/:/bin/sh\n");
    writeFileSync(join(root, "etc/group"), "root:x:0:\naudio:x:1000:\n");
    for (const folder of ["bin", "lib", "lib64"]) symlinkSync(`usr/${folder}`, join(root, folder));
  });
}
