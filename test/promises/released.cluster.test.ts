import { readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { useControlPlane } from "../support/agent.ts";
import { runHwlabel } from "../support/product.ts";
import { scratchDir } from "../support/scratch.ts";
import { FakeSysfs, unpackSysfs } from "../support/sysfs.ts";
import { losses } from "./losses.ts";
import { NODE, observe, RELEASES } from "./observe.ts";

const cluster = useControlPlane();
const asAdmin = (...args: string[]) => runHwlabel([...args, "--kubeconfig", cluster.kubeconfig]);

const parsed = ({ labels, annotations }) => ({
  labels,
  annotations: Object.fromEntries(Object.entries<string>(annotations).map(([key, text]) => [key, JSON.parse(text)])),
});

describe.each(Object.entries(RELEASES))("the release %s", (_, release) => {
  const released = JSON.parse(readFileSync(`${release.dir}/observed.json`, "utf8"));
  const config = `${release.dir}/config.yaml`;
  afterAll(() => cluster.kubectl(["delete", "nodes,pods", "--all"]));

  describe("what was written against the release keeps working", () => {
    let now: Awaited<ReturnType<typeof observe>>;
    beforeAll(async () => {
      now = await observe(cluster, release);
    });

    test.each(Object.keys(released).filter((part) => part !== "node" && part !== "flags"))("%s", (part) => {
      expect(losses(released[part], now[part])).toEqual([]);
    });

    test("flags, but for those that the plugin took and ignored, and the one for its second mode", () => {
      const dropped =
        /^--(no-)?(serials|usb-source|pci-classes|formats|nudl-prefix|nfd-rules|removal-grace|boot-grace|events|live-replug)\b/;
      const flags = { ...released.flags };
      if (flags.plugin) flags.plugin = flags.plugin.filter((flag) => !dropped.test(flag));
      expect(losses(flags, now.flags)).toEqual([]);
    });

    test("the labels, and both annotations for a reader of version 1", () => {
      expect(losses(parsed(released.node), parsed(now.node))).toEqual([]);
    });

    test("a rule named as the catalog has since come to name something still means only what it says", () => {
      expect(now.node.labels).toEqual(released.node.labels);
    });
  });

  describe("a Node as the release left it", () => {
    const createNode = (name: string) =>
      cluster.request("POST", "/api/v1/nodes", {
        metadata: { ...released.node, name, labels: { ...released.node.labels, zone: "attic" } },
      });

    test("shows the same devices", async () => {
      await createNode("read");
      const { stdout } = await asAdmin("devices", "--node=read", "-o", "json");
      const now = JSON.parse(stdout.replaceAll('"read"', `"${NODE}"`));
      expect(losses(released.devices, now)).toEqual([]);
      expect(now.devices).toHaveLength(released.devices.devices.length);
    });

    test("gains only the agent's word that all is well, and then loses the labels of a device that leaves", async () => {
      const { metadata } = await createNode("upgraded");
      const sysfs = new FakeSysfs(unpackSysfs("homelab", scratchDir()));
      const once = () =>
        asAdmin("run", "--once", "--node-name=upgraded", "--config", config, "--sysfs-root", sysfs.root);
      expect((await once()).code).toBe(0);
      const { labels, annotations } = (await cluster.node("upgraded")).metadata;
      expect(labels).toEqual(metadata.labels);
      expect(annotations).toEqual({ ...metadata.annotations, "hwlabel/health": '{"version":1,"problems":[]}' });

      sysfs.unplugUsb("1-3.3");
      await once();
      const left = Object.entries(metadata.labels).filter(([key]) => !/051d|\/ups|class\.hid/.test(key));
      expect(await cluster.labels("upgraded")).toEqual(Object.fromEntries(left));
    });

    test("is cleaned whole", async () => {
      await createNode("cleaned");
      await asAdmin("cleanup", "--node=cleaned");
      const { labels, annotations } = (await cluster.node("cleaned")).metadata;
      expect({ labels, annotations }).toEqual({ labels: { zone: "attic" } });
    });
  });
});
