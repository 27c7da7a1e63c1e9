import { closeSync, openSync, readdirSync, readSync, statSync } from "node:fs";
import { join } from "node:path";
import { decodeText } from "../text/decode.ts";
import { codeOf, messageOf, UsageError } from "../text/errors.ts";
import type { TextFile } from "../text/yaml-tree.ts";

const MAX_BYTES = 1024 * 1024;
const CHUNK_BYTES = 16 * 1024;

/** Reads in chunks, since a pipe has no size to check first. */
export function readTextFile(name: string, flag: string): TextFile {
  const chunks: Buffer[] = [];
  let total = 0;
  withReadError(name, flag, () => {
    const fd = openSync(name, "r");
    try {
      while (total <= MAX_BYTES) {
        const chunk = Buffer.allocUnsafe(CHUNK_BYTES);
        const bytes = readSync(fd, chunk);
        if (bytes === 0) break;
        chunks.push(chunk.subarray(0, bytes));
        total += bytes;
      }
    } finally {
      closeSync(fd);
    }
  });
  if (total > MAX_BYTES) throw new UsageError(`${name}: larger than the limit of 1 MiB`);
  return { name, text: decodeText(Buffer.concat(chunks)) };
}

/** A file, or a folder's YAML and JSON files. Dot files are skipped, since a mounted ConfigMap has its `..data` links there. */
export function readTextFiles(path: string, flag: string): TextFile[] {
  const names = withReadError(path, flag, () =>
    statSync(path).isDirectory()
      ? readdirSync(path)
          .filter((name) => /^[^.].*\.(ya?ml|json)$/i.test(name))
          .sort()
          .map((name) => join(path, name))
      : [path],
  );
  return names.map((name) => readTextFile(name, flag));
}

const CAUSES = new Map([
  ["ENOENT", "no such file"],
  ["EACCES", "permission denied"],
  ["EISDIR", "it is a folder"],
]);

function withReadError<Result>(path: string, flag: string, work: () => Result): Result {
  try {
    return work();
  } catch (error) {
    throw new UsageError(`cannot read ${path}: ${CAUSES.get(codeOf(error) ?? "") ?? messageOf(error)}; check ${flag}`);
  }
}
