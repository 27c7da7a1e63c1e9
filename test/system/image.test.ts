import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { run } from "../support/control-plane/run.ts";
import { startBuilder } from "../support/image/builder.ts";
import { runHwlabel } from "../support/product.ts";
import { scratchDir } from "../support/scratch.ts";
import { unpackSysfs } from "../support/sysfs.ts";

let builder: Awaited<ReturnType<typeof startBuilder>>;
beforeAll(async () => {
  builder = await startBuilder();
});
afterAll(() => builder?.stop());

const ELF_MACHINES = { 62: "amd64", 183: "arm64" };

async function unpacked(image: string, folder = "app") {
  const container = await builder.buildah("from", "--pull-never", image);
  const root = await builder.buildah("mount", container);
  const natives = readdirSync(join(root, folder), { recursive: true, encoding: "utf8" })
    .filter((file) => file.endsWith(".node"))
    .map((file) => `${file.split("/")[1]} ${ELF_MACHINES[readFileSync(join(root, folder, file)).readUInt16LE(18)]}`);
  return { container, root, natives: natives.sort() };
}

describe("the amd64 image", () => {
  let image: Awaited<ReturnType<typeof unpacked>>;
  let config: { User: string; Entrypoint: string[] };
  beforeAll(async () => {
    await builder.build("localhost/hwlabel:amd64");
    image = await unpacked("localhost/hwlabel:amd64");
    config = JSON.parse(await builder.buildah("inspect", image.container)).OCIv1.config;
  });
  const inImage = (command: string[], ...flags: string[]) =>
    builder.buildah("run", "--workingdir=/app", ...flags, image.container, "--", ...command);

  test("runs Node 24 as a numeric user who is not root", async () => {
    expect(config.User).toBe("65532:65532");
    expect(await inImage(["node", "-p", "process.getuid() + process.version"])).toMatch(/^65532v24\./);
  });

  test("holds the bundle, and native modules for amd64 alone", () => {
    expect(readdirSync(join(image.root, "app"))).toEqual(["LICENSE", "dist", "node_modules"]);
    const modules = readdirSync(join(image.root, "app/node_modules")).filter((name) => !name.startsWith("."));
    expect(modules).toEqual(["@koromix", "koffi", "node-gyp-build", "usb"]);
    expect(image.natives).toEqual(["@koromix amd64", "usb amd64"]);
    const legal = ["THIRD-PARTY-NOTICES.txt", "sbom.cdx.json", "hwlabel.js.map"];
    expect(readdirSync(join(image.root, "app/dist"))).toEqual(expect.arrayContaining(legal));
  });

  test("can call into libc through koffi, and load libusb with its libudev", async () => {
    const script =
      '[require("koffi").load("libc.so.6").func("int getuid()")(), typeof require("usb").getDeviceList]+""';
    expect(await inImage(["node", "-p", script])).toBe("65532,function");
  });

  test("scans a recorded tree as the program does outside it", async () => {
    const sysfs = unpackSysfs("homelab", scratchDir());
    await run("chmod", ["-R", "a+rX", sysfs]);
    const scan = ["scan", "--output=json"];
    const inside = await inImage([...config.Entrypoint, ...scan, "--sysfs-root=/mnt"], `--volume=${sysfs}:/mnt:ro`);
    const outside = await runHwlabel([...scan, `--sysfs-root=${sysfs}`]);
    expect(JSON.parse(inside).labels).toEqual(JSON.parse(outside.stdout).labels);
    expect(JSON.parse(inside).labels["hwlabel/zigbee"]).toBe("true");
  });
});

// The stand-in base is amd64 only, so this stops at the stage that picks the modules.
test("a build for arm64 picks native modules for arm64 alone", async () => {
  // Buildah 1.28 does not set BUILDPLATFORM itself.
  const cross = ["--platform=linux/arm64", "--build-arg=BUILDPLATFORM=linux/amd64"];
  await builder.build("localhost/native:arm64", ...cross, "--target=native");
  expect((await unpacked("localhost/native:arm64", "src")).natives).toEqual(["@koromix arm64", "usb arm64"]);
});
