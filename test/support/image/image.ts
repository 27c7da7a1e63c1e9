import { createHash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import manifest from "../../../package.json" with { type: "json" };
import { cacheDir, cached, showProgress } from "../control-plane/cache.ts";
import { projectDir, startBuilder } from "./builder.ts";

/** The name that manifests/install.yaml runs. */
export const IMAGE_NAME = `localhost/hwlabel:${manifest.version}`;

const INPUTS = ["Dockerfile", ".dockerignore", "package.json", "package-lock.json", "LICENSE"];

/** The path of the Dockerfile's image as an archive for `ctr images import`. It is built once per state of its sources. */
export async function imageArchive() {
  const images = join(cacheDir, "images");
  const dir = await cached(join(images, digestOfSources()), async (draft) => {
    showProgress(`Building ${IMAGE_NAME} with buildah`);
    dropOldImages(images);
    mkdirSync(draft);
    const builder = await startBuilder();
    try {
      await builder.build(IMAGE_NAME);
      await builder.buildah("push", "--quiet", IMAGE_NAME, `docker-archive:${draft}/image.tar:${IMAGE_NAME}`);
    } finally {
      builder.stop();
    }
  });
  return join(dir, "image.tar");
}

function digestOfSources() {
  const folders = ["agent", "test/support/image"].flatMap((folder) =>
    readdirSync(join(projectDir, folder), { recursive: true, encoding: "utf8" }).map((name) => join(folder, name)),
  );
  const hash = createHash("sha256");
  for (const file of [...INPUTS, ...folders].sort()) {
    const path = join(projectDir, file);
    if (statSync(path).isFile()) hash.update(`${file}\0`).update(readFileSync(path));
  }
  return hash.digest("hex").slice(0, 16);
}

/** An archive is about 250 MB. The newest two may be in use by another run. */
function dropOldImages(images: string) {
  const newestFirst = readdirSync(images)
    .filter((name) => /^[0-9a-f]+$/.test(name))
    .map((name) => join(images, name))
    .sort((a, b) => statSync(b).mtimeMs - statSync(a).mtimeMs);
  for (const dir of newestFirst.slice(2)) rmSync(dir, { recursive: true, force: true });
}
