import { randomUUID } from "node:crypto";
import { open, realpath, rename, rm, stat } from "node:fs/promises";
import { dirname, join } from "node:path";

/** Readers see the old content or the new, never a part. A symlink stays one, and the file keeps its mode and owner. */
export async function replaceFile(path: string, content: Uint8Array): Promise<void> {
  const target = await realpath(path);
  const old = await stat(target);
  if (!old.isFile()) throw new Error("it is not a regular file");
  const draft = join(dirname(target), `.hwlabel-${randomUUID()}`);
  const file = await open(draft, "wx", 0o600);
  try {
    await file.writeFile(content);
    // Only root may give a file away; anyone else ends up its owner, as with sed -i.
    await file.chown(old.uid, old.gid).catch(() => {});
    await file.chmod(old.mode & 0o7777);
    await file.sync();
    await file.close();
    await rename(draft, target);
  } finally {
    await file.close();
    await rm(draft, { force: true });
  }
}
