import { expect, test } from "vitest";
import { objectsIn } from "../../manifests/helm.ts";
import { runHwlabel } from "../../support/product.ts";
import { scratchDir, scratchFile } from "../../support/scratch.ts";
import { unpackSysfs } from "../../support/sysfs.ts";

function onMachine() {
  const root = unpackSysfs("qemu-hubs", scratchDir());
  return (...args: string[]) => runHwlabel([...args, `--sysfs-root=${root}`]);
}

test("--object prints a DeviceRule, which extends a catalog name, and --offer adds the class under the prefix", async () => {
  const { stdout } = await onMachine()("rule", "zigbee", "A50285BI", "--object", "--offer", "--prefix=hw.example.com");
  const expression = 'device.driver == "hw.example.com" && device.attributes["hw.example.com"].name == "zigbee"';
  expect(objectsIn(stdout)).toEqual([
    {
      apiVersion: "devices.hwlabel/v1alpha1",
      kind: "DeviceRule",
      metadata: { name: "zigbee" },
      spec: { extend: true, match: [{ usb: "0403:6001", serial: "A50285BI" }], offer: {} },
    },
    {
      apiVersion: "resource.k8s.io/v1",
      kind: "DeviceClass",
      metadata: { name: "zigbee.hw.example.com" },
      spec: { extendedResourceName: "hw.example.com/zigbee", selectors: [{ cel: { expression } }] },
    },
  ]);
});

test.each([[["--offer"]], [["--offer", "--object"]]])(
  "scan reads what %s prints, and offers the device",
  async (flags) => {
    const run = onMachine();
    const config = scratchFile("rule.yaml", (await run("rule", "007", "A50285BI", ...flags)).stdout);
    const { labels, offers } = JSON.parse((await run("scan", `--config=${config}`, "-o", "json")).stdout);
    expect(labels["hwlabel/007.count"]).toBe("1");
    expect(offers).toMatchObject([{ resource: "hwlabel/007", devices: [{ files: [{ kind: "serial" }] }] }]);
  },
);

test("a name that no object can have is refused", async () => {
  expect(await onMachine()("rule", "My_Meter", "A50285BI", "--object")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("only lower-case letters, digits and -"),
  });
});
