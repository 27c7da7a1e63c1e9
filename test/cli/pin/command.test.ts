import { chmodSync, lstatSync, readdirSync, readFileSync, statSync, symlinkSync, truncateSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { runHwlabel } from "../../support/product.ts";
import { scratchDir, scratchFile } from "../../support/scratch.ts";

const POD = "kind: Pod # café\nmetadata:\n  name: p\nspec:\n  containers: []\n";
const PINNED = `${POD}  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - key: hwlabel/usb.0403.6001
                operator: In
                values:
                  - "true"
`;

test("the pinned manifest goes to standard output and the note to standard error", async () => {
  expect(await runHwlabel(["pin", "0403:6001", "-f", "-"], { stdin: POD })).toEqual({
    code: 0,
    stdout: PINNED,
    stderr: "pod/p now requires hwlabel/usb.0403.6001\n",
  });
});

test("standard input past the limit is refused", async () => {
  expect(await runHwlabel(["pin", "zigbee", "-f", "-"], { stdin: Buffer.alloc(16 * 2 ** 20, "#") })).toMatchObject({
    code: 2,
    stdout: "",
    stderr: expect.stringContaining("<stdin> is over pin's limit of 12 MiB"),
  });
});

test("--preferred, --at-least and the prefix variable shape the affinity", async () => {
  const args = ["pin", "coral", "--preferred", "--at-least", "2", "-f", "-"];
  const { stdout } = await runHwlabel(args, { stdin: POD, env: { HWLABEL_PREFIX: "example.com" } });
  expect(stdout).toBe(`${POD}  affinity:
    nodeAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          preference:
            matchExpressions:
              - key: example.com/coral.count
                operator: Gt
                values:
                  - "1"
`);
});

test.each([
  ["UTF-8 with a mark and CRLF", (text: string) => Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`)],
  ["UTF-16LE", (text: string) => Buffer.from(`\ufeff${text}`, "utf16le")],
  ["UTF-16BE", (text: string) => Buffer.from(`\ufeff${text}`, "utf16le").swap16()],
  ["Latin-1 with CR", (text: string) => Buffer.from(text.replaceAll("\n", "\r"), "latin1")],
])("a file in %s keeps its form", async (_, encode) => {
  const file = scratchFile("pod.yaml", encode(POD));
  expect(await runHwlabel(["pin", "0403:6001", "-i", "-f", file])).toMatchObject({ code: 0, stdout: "" });
  expect(readFileSync(file)).toEqual(encode(PINNED));
});

test("-i swaps in a whole new file behind a symlink, keeps the mode, and leaves a pinned file alone", async () => {
  const file = scratchFile("pod.yaml", POD);
  const link = join(scratchDir(), "link.yaml");
  symlinkSync(file, link);
  chmodSync(file, 0o664);
  const original = statSync(file);
  await runHwlabel(["pin", "0403:6001", "-i", "-f", link]);
  const edited = statSync(file);
  expect(readFileSync(file, "utf8")).toBe(PINNED);
  expect(lstatSync(link).isSymbolicLink()).toBe(true);
  expect(edited.mode).toBe(original.mode);
  expect(edited.ino).not.toBe(original.ino);
  expect(readdirSync(dirname(file))).toEqual(["pod.yaml"]);

  await runHwlabel(["pin", "0403:6001", "-i", "-f", link]);
  expect(statSync(file)).toMatchObject({ ino: edited.ino, mtimeMs: edited.mtimeMs });
});

test("a contradiction in one document leaves the whole file as it was", async () => {
  const text = `${POD}---\n${POD}  nodeSelector: {hwlabel/zigbee: "no"}\n`;
  const file = scratchFile("pods.yaml", text);
  const result = await runHwlabel(["pin", "zigbee", "-i", "-f", file]);
  expect(result).toMatchObject({ code: 1, stdout: "", stderr: expect.stringContaining("pods.yaml:10: pod/p") });
  expect(readFileSync(file, "utf8")).toBe(text);
});

test.each([
  [["zigbee"], "-f FILE"],
  [["zigbee", "app.yaml"], "-f app.yaml"],
  [["zigbee", "deploy/web"], "kubectl get deploy/web -o yaml"],
  [["zigbee", "-f", "missing.yaml"], "no such file"],
  [["zigbee", "-f", "-", "-f", "-"], "one -f FILE"],
  [["zigbee", "-i", "-f", "-"], "standard input"],
  [["zigbee", "--at-least", "0", "-f", "-"], "whole number"],
  [["zigbee", "--container", "app", "-f", "-"], "--container is for --request"],
  [["zigbee", "--request", "--preferred", "-f", "-"], "cannot be used with"],
  [["--request", "0403:6001", "-f", "-"], "--request: expected a name"],
  [["zigbee", "--controller", "main", "-f", "-"], "--controller is for app-template"],
  [["zigbee", "--path", "a..b", "-f", "-"], "--path: expected"],
])("pin %j is wrong usage", async (args, message) => {
  const result = await runHwlabel(["pin", ...args], { stdin: POD, cwd: scratchDir() });
  expect(result).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(message) });
});

test("a release with several controllers and containers is asked about, and then gets its request", async () => {
  const text = "controllers:\n  web:\n    containers:\n      a: {}\n      b: {}\n  job:\n    containers: {}\n";
  const run = (...flags: string[]) => runHwlabel(["pin", "--request", "coral", "-f", "-", ...flags], { stdin: text });
  expect(await run()).toMatchObject({ code: 2, stderr: expect.stringContaining("--controller with one of: web, job") });
  expect((await run("--controller", "web")).stderr).toContain("--container with one of: a, b");
  expect(await run("--controller", "web", "--container", "b", "--at-least", "2", "--prefix", "lab")).toEqual({
    code: 0,
    stdout: text.replace("b: {}", "b:\n        resources:\n          limits:\n            lab/coral: 2"),
    stderr: `controller web now requests 2 of lab/coral in container b
  hwlabel's values need offer: [coral].
  The app finds the device at /dev/bus/usb, or a Coral card at /dev/apex_0.
`,
  });
});

test("a file past the limit is refused without being read to its end", async () => {
  const file = scratchFile("huge.yaml", POD);
  truncateSync(file, 3 * 2 ** 30);
  const result = await runHwlabel(["pin", "zigbee", "-f", file]);
  expect(result).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining("over pin's limit of 12 MiB") });
});
