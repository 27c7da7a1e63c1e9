import { randomUUID } from "node:crypto";
import { open, realpath, rename, rm, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";
import { decodeText } from "../../core/text/decode.ts";
import { Failure, UsageError } from "../../core/text/errors.ts";
import { type PinRequest, pinText } from "./pin.ts";
import { MAX_FILE_BYTES } from "./yaml/manifest.ts";
import type { Splice } from "./yaml/splice.ts";

/** Pins a file. Every byte outside the edits is copied, so that its mark, its line ends and any Latin-1 stay. */
export function pinFile(bytes: Buffer, file: string, request: PinRequest): { bytes: Buffer; notes: readonly string[] } {
  if (bytes.length > MAX_FILE_BYTES) {
    const limit = `${MAX_FILE_BYTES / 2 ** 20} MiB`;
    throw new UsageError(`${file} is over pin's limit of ${limit}; move the workload to a file of its own`);
  }
  const encoding = getBOMEncoding(bytes) ?? "utf-8";
  if (encoding !== "utf-8" && bytes.length % 2 !== 0) {
    throw new UsageError(`${file}: not text; save it as UTF-8`);
  }
  const text = decodeText(bytes);
  const lineEnd = text.includes("\r") && !text.includes("\n") ? "\r" : "\n";
  const withNewlines = (each: string): string => (lineEnd === "\r" ? each.replaceAll("\r", "\n") : each);
  const pinned = pinText(withNewlines(text), file, request);
  const splices = pinned.splices.map((splice) => ({ ...splice, text: splice.text.replaceAll("\n", lineEnd) }));
  const edited = spliceBytes(bytes, encoding, text, splices);

  const copiesUnreadable = splices.some((splice) => splice.text.includes("\\ufffd")) && text.includes("\ufffd");
  if (copiesUnreadable || withNewlines(decodeText(edited)) !== pinned.text) {
    throw new Failure(`${file}: cannot keep this file's text through the edit; save it as UTF-8`);
  }
  return { bytes: edited, notes: pinned.notes };
}

/** Works from the end, where the text and the bytes agree whether or not there is a byte order mark. */
function spliceBytes(bytes: Buffer, encoding: string, text: string, splices: readonly Splice[]): Buffer {
  const encode = (added: string): Buffer => {
    const encoded = Buffer.from(added, encoding === "utf-8" ? "utf8" : "utf16le");
    return encoding === "utf-16be" ? encoded.swap16() : encoded;
  };
  const byteAt =
    encoding === "utf-8" ? utf8Cursor(bytes, text) : (offset: number) => bytes.length - 2 * (text.length - offset);
  let done = bytes.length;
  const parts = splices
    .toSorted((a, b) => a.start - b.start)
    .reverse()
    .flatMap((splice) => {
      const kept = bytes.subarray(byteAt(splice.end), done);
      done = byteAt(splice.start);
      return [kept, encode(splice.text)];
    });
  return Buffer.concat([bytes.subarray(0, done), ...parts.reverse()]);
}

/**
 * Finds the byte of each offset, from the last to the first. An edit always borders on ASCII, which decodes byte for
 * byte, so each run of other characters is one run of other bytes, valid or not.
 */
function utf8Cursor(bytes: Buffer, text: string): (offset: number) => number {
  let character = text.length;
  let byte = bytes.length;
  return (offset) => {
    while (character > offset) {
      character--;
      if (text.charCodeAt(character) < 0x80) {
        byte--;
      } else if (character === 0 || text.charCodeAt(character - 1) < 0x80) {
        // This character begins a run, so step back over all the bytes of that run.
        while ((bytes[byte - 1] ?? 0) >= 0x80) byte--;
      }
    }
    return byte;
  };
}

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
