import fc from "fast-check";
import { expect, test } from "vitest";
import { pinFile } from "../../../agent/cli/pin/file.ts";
import { MAX_DOCUMENT_TOKENS, MAX_DOCUMENTS, MAX_FILE_BYTES } from "../../../agent/cli/pin/yaml/manifest.ts";
import { MAX_DEPTH } from "../../../agent/core/text/yaml-tree.ts";
import { at, pin, ZIGBEE } from "./pinning.ts";

const POD = "kind: Pod\nspec:\n  containers: []\n";
const pinBytes = (bytes: Buffer, more = {}) => pinFile(bytes, "app.yaml", { ...ZIGBEE, ...more }).bytes;

test("whatever bytes stand before, between and after the edits, they stay", () => {
  const template =
    "# @\nkind: Pod\nspec:\n  affinity: {} #@\n  a: x@\n---\nkind: Pod\nspec: {a: x@}\n---\nkind: Pod\nspec:\n  a: x@";
  const noise = fc.oneof(
    fc.uint8Array({ min: 0x80, maxLength: 5 }).map((bytes) => Buffer.from(bytes).toString("latin1")),
    fc.constantFrom("é", "日本", "🔌").map((text) => Buffer.from(text).toString("latin1")),
  );
  const pinned = pin(template).text;
  const property = fc.property(noise, fc.constantFrom("", "\xef\xbb\xbf"), (bytes, mark) => {
    const filled = (text: string) => Buffer.from(mark + text.replaceAll("@", bytes), "latin1");
    expect(pinBytes(filled(template))).toEqual(filled(pinned));
  });
  fc.assert(property, { seed: 6, numRuns: 50 });
});

test("text that is no UTF-8 is never copied as something else", () => {
  const text = "a: &x {name: Müller}\nb: *x\n";
  expect(pinBytes(Buffer.from(text), at("b")).toString()).toContain('name: "M\\u00fcller"');
  expect(() => pinBytes(Buffer.from(text, "latin1"), at("b"))).toThrow("save it as UTF-8");
});

test.each([
  ["half a UTF-16 unit", () => Buffer.from(`\ufeff${POD}#`, "utf16le").subarray(0, -1), "not text"],
  ["UTF-16 and no byte order mark", () => Buffer.from(POD, "utf16le"), "app.yaml:1: it holds NUL bytes, as UTF-16"],
  ["too many bytes", () => Buffer.alloc(MAX_FILE_BYTES + 1, "#"), "app.yaml is over pin's limit of 12 MiB"],
  [
    "too many tokens in a document",
    () => Buffer.from(`${POD}---\n[${"1,".repeat(MAX_DOCUMENT_TOKENS / 2)}]`),
    "app.yaml:4: this document is over pin's limit of",
  ],
  ["too many documents", () => Buffer.from(POD + "---\n".repeat(MAX_DOCUMENTS)), "limit of 40,000 documents"],
  ["too long a quoted string", () => Buffer.from(`${POD}a: "${"x".repeat(5_000_000)}"`), "app.yaml:1: this document"],
  ["too many lines in a string", () => Buffer.from(`${POD}a: |\n${" x\n".repeat(MAX_DOCUMENT_TOKENS)}`), "YAML tokens"],
  [
    "too large a List of ConfigMaps",
    () => Buffer.from(`${POD}---\nitems:\n- a: "${"x".repeat(5_000_000)}"\n  kind: ConfigMap\nkind: List\n`),
    "app.yaml:4: this document",
  ],
  [
    "too deep a nesting",
    () => Buffer.from(`${POD}a: ${"[".repeat(MAX_DEPTH + 2)}${"]".repeat(MAX_DEPTH + 2)}`),
    "app.yaml:4: nested more than 500 levels deep",
  ],
])("a file with %s is refused", (_, bytes, message) => {
  expect(() => pinBytes(bytes())).toThrow(message);
});

test("a ConfigMap that is too large to parse is copied as it is, and the lines below it keep their numbers", () => {
  const big = `data:\n  a: "${"x".repeat(10_000_000)}"\nkind: ConfigMap\n---\n`;
  expect(pinBytes(Buffer.from(big + POD)).equals(Buffer.from(big + pin(POD).text))).toBe(true);
  expect(() => pinBytes(Buffer.from(`${big}a: *b`))).toThrow('app.yaml:5: no anchor "b"');
});

test("a string of 10 MB in JSON is passed over", () => {
  const big = JSON.stringify({ kind: "ConfigMap", data: { a: "x".repeat(10_000_000) } });
  const pod = '{"kind": "Pod", "spec": {"a": "\\"}"}}';
  expect(pinBytes(Buffer.from(big + pod)).equals(Buffer.from(big + pin(pod).text))).toBe(true);
});
