import { decodeText, encodingOf } from "../../core/text/decode.ts";
import { Failure, UsageError } from "../../core/text/errors.ts";
import { MAX_FILE_BYTES } from "./limits.ts";
import { type PinRequest, pinText } from "./pin.ts";
import type { Splice } from "./yaml/splice.ts";

/** Pins a file. Every byte outside the edits is copied, so that its mark, its line ends and any Latin-1 stay. */
export function pinFile(bytes: Buffer, file: string, request: PinRequest): { bytes: Buffer; notes: readonly string[] } {
  if (bytes.length > MAX_FILE_BYTES) {
    const limit = `${MAX_FILE_BYTES / 2 ** 20} MiB`;
    throw new UsageError(`${file} is over pin's limit of ${limit}; move the workload to a file of its own`);
  }
  if (encodingOf(bytes) !== "utf-8" && bytes.length % 2 !== 0) {
    throw new UsageError(`${file}: not text; save it as UTF-8`);
  }
  const text = decodeText(bytes);
  const lineEnd = text.includes("\r") && !text.includes("\n") ? "\r" : "\n";
  const withNewlines = (each: string): string => (lineEnd === "\r" ? each.replaceAll("\r", "\n") : each);
  const pinned = pinText(withNewlines(text), file, request);
  const splices = pinned.splices.map((splice) => ({ ...splice, text: splice.text.replaceAll("\n", lineEnd) }));
  const edited = spliceBytes(bytes, text, splices);

  const copiesUnreadable = splices.some((splice) => splice.text.includes("\\ufffd")) && text.includes("\ufffd");
  if (copiesUnreadable || withNewlines(decodeText(edited)) !== pinned.text) {
    throw new Failure(`${file}: cannot keep this file's text through the edit; save it as UTF-8`);
  }
  return { bytes: edited, notes: pinned.notes };
}

/** Works from the end, where the text and the bytes agree whether or not there is a byte order mark. */
function spliceBytes(bytes: Buffer, text: string, splices: readonly Splice[]): Buffer {
  const encoding = encodingOf(bytes);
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
  let [character, byte] = [text.length, bytes.length];
  return (offset) => {
    while (character > offset) {
      if (text.charCodeAt(--character) < 0x80) byte--;
      else if (!(text.charCodeAt(character - 1) >= 0x80)) while ((bytes[byte - 1] ?? 0) >= 0x80) byte--;
    }
    return byte;
  };
}
