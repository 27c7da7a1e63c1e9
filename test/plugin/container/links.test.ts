import { existsSync, lstatSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratchDir } from "../../support/scratch.ts";
import { ftdi } from "../machine.ts";
import { createStepped } from "../stepped.ts";

/** Resolves a path as CRI-O does: a name that is missing is kept as text, and a later `..` removes it. */
function resolveByText(path: string) {
  let resolved = "/";
  for (const names = path.split("/"); names.length > 0; ) {
    const next = join(resolved, names.shift());
    if (!lstatSync(next, { throwIfNoEntry: false })?.isSymbolicLink()) {
      resolved = next;
      continue;
    }
    const target = readlinkSync(next);
    if (target.startsWith("/")) resolved = "/";
    names.unshift(...target.split("/"));
  }
  return resolved;
}

test("a host path breaks when its device leaves, also for a runtime that resolves links by their text", async () => {
  const node = await createStepped(scratchDir(), {
    rules: [{ name: "meter", match: { usb: "0403:6001" } }],
    offer: ["meter"],
  });
  const own = ftdi("OWN");
  node.machine.plug(own, "0/1");
  const [{ hostPath }] = node.allocate(...(await node.settle())).devices;
  const leadsOn = () => ({ byKernel: existsSync(hostPath), byText: existsSync(resolveByText(hostPath)) });
  expect(leadsOn()).toEqual({ byKernel: true, byText: true });

  // The plugin does not scan again, as if it were down.
  node.machine.unplug(own);
  node.machine.plug(ftdi("OTHER"), "0/1");
  expect(leadsOn()).toEqual({ byKernel: false, byText: false });
});
