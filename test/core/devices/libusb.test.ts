import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { scanUsbWithLibusb } from "../../../agent/core/devices/libusb.ts";
import { distDir } from "../../support/product.ts";
import { scratchDir, scratchFile } from "../../support/scratch.ts";
import { waitFor } from "../../support/wait.ts";

const STICK = {
  bus: "usb",
  vendorId: "0403",
  productId: "6001",
  class: "00",
  interfaceClasses: ["ff"],
  port: "1-3.2",
  drivers: [],
  deviceFiles: [],
  serialPaths: [],
};

const scan = (dir, timeoutMs = 60_000) => scanUsbWithLibusb({ execPath: process.execPath, distDir: dir, timeoutMs });
const withChild = (source) => dirname(scratchFile("libusb-child.js", source));
const printing = (answer) => `console.log(${JSON.stringify(JSON.stringify(answer))})`;
const failure = (pattern) => ({ devices: [], problems: [expect.stringMatching(pattern)] });

/** The built child, away from the project's packages. */
function installedCopy() {
  const dir = scratchDir();
  cpSync(distDir, dir, { recursive: true });
  return dir;
}

function isRunning(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

test("the real libusb scans this machine without a problem, with or without a USB bus", async () => {
  expect((await scan(distDir)).problems).toEqual([]);
});

test("each scan is a fresh process", async () => {
  const dir = withChild(printing({ devices: [], problems: [] }));
  expect(await scan(dir)).toEqual({ devices: [], problems: [] });
  writeFileSync(join(dir, "libusb-child.js"), printing({ devices: [STICK], problems: ["a\nb"] }));
  expect(await scan(dir)).toEqual({ devices: [STICK], problems: ["a\\u000ab"] });
});

test("a missing usb package is a failed scan that says what to install", async () => {
  expect(await scan(installedCopy())).toEqual(
    failure(/^cannot load libusb: Cannot find module 'usb'; install .*libudev/),
  );
});

test("a native module that will not load is a failed scan that gives the loader's reason", async () => {
  const dir = installedCopy();
  mkdirSync(join(dir, "node_modules"));
  writeFileSync(join(dir, "node_modules/usb.node"), "no library");
  expect(await scan(dir)).toEqual(failure(/^cannot load libusb: .*usb\.node.*; install /));
});

test.each([
  ["is killed", "process.kill(process.pid, 'SIGKILL')", /crashed with SIGKILL; .*--usb-source sysfs/],
  ["throws", "throw new Error('LIBUSB_ERROR_NO_MEM')", /exit code 1: Error: LIBUSB_ERROR_NO_MEM; /],
  ["fails after answering", `${printing({ devices: [], problems: [] })}; process.exitCode = 3`, /exit code 3; /],
  ["says nothing", "", /unreadable answer/],
  ["is cut short", `console.log('{"devices":[')`, /unreadable answer/],
  ["gives a bad ID", printing({ devices: [{ ...STICK, vendorId: "403" }], problems: [] }), /unreadable answer/],
  ["gives no device", printing({ devices: [null], problems: [] }), /unreadable answer/],
  ["floods its output", "console.log('x'.repeat(4e6))", /too long/],
])("a child that %s is a failed scan, not an empty machine", async (_, source, message) => {
  expect(await scan(withChild(source))).toEqual(failure(message));
});

test.each(["/no/such/node", "a\0b"])("the executable %j, which cannot start, is a failed scan", async (execPath) => {
  expect(await scanUsbWithLibusb({ execPath, distDir })).toEqual(failure(/could not start/));
});

test("a child that hangs is killed at the deadline, even if it ignores SIGTERM", async () => {
  const dir = withChild(
    "process.on('SIGTERM', () => {}); require('fs').writeFileSync(__dirname + '/pid', String(process.pid)); setInterval(() => {}, 1000)",
  );
  const pid = await waitFor("a child that ran before its deadline", async () => {
    expect(await scan(dir, 500)).toEqual(failure(/gave no answer in 0.5s; a device may be stuck/));
    return Number(readFileSync(join(dir, "pid"), "utf8"));
  });
  await waitFor("the child to end", () => !isRunning(pid));
});

test("no scan starts behind one that has not ended, and scans resume when it has", async () => {
  // A grandchild that holds the pipes stands in for a process that the kernel will not let go.
  const dir = withChild(`
    require("child_process").spawn("sh", ["-c", "echo $$ >pid; exec sleep 120"], { cwd: __dirname, stdio: "inherit" });`);
  const pid = await waitFor(
    "a stuck scan",
    async () => (await scan(dir, 500)) && Number(readFileSync(join(dir, "pid"), "utf8")),
  );
  let released = false;
  const release = () => {
    if (!released) process.kill(pid);
    released = true;
  };
  onTestFinished(release);
  writeFileSync(join(dir, "libusb-child.js"), printing({ devices: [STICK], problems: [] }));
  expect(await scan(dir)).toEqual(failure(/that timed out is still running/));
  release();
  await waitFor("a good scan", async () => (await scan(dir)).devices.length === 1);
});
