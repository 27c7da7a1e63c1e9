import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { DEVICE_RULES_PATH } from "../../agent/core/config/device-rules/object.ts";
import { BAD_ATTRIBUTES, deviceRule, GOOD_OBJECTS, refusalOf } from "../core/config/device-rules/objects.ts";
import { AGENT_USER, nodeWithAgent } from "../manifests/agent-pod.ts";
import { rightsOf } from "../manifests/cluster.ts";
import { helm, objectsIn, renderChart } from "../manifests/helm.ts";
import { mountConfig, release } from "../manifests/release.ts";
import { type ControlPlane, startControlPlane } from "../support/control-plane/control-plane.ts";
import { runHwlabel, startHwlabel } from "../support/product.ts";
import { scenario } from "../support/scenario.ts";
import { scratchDir } from "../support/scratch.ts";
import { unpackSysfs } from "../support/sysfs.ts";
import { waitFor } from "../support/wait.ts";

const POLL = { timeout: 60_000 };
const READ = "devicerules: list watch";
const DRA = { enabled: true, api: "dra" };

let cluster: ControlPlane;
beforeAll(async () => {
  cluster = await startControlPlane();
});
afterAll(() => cluster?.stop());

scenario("a team ships its DeviceRule to a release of the chart", async (step) => {
  const sysfsRoot = `--sysfs-root=${unpackSysfs("qemu-hubs", scratchDir())}`;
  const asTeam = (args: string[], stdin?: string) => cluster.kubectl([...args, "--as=team"], stdin);
  const printed = async (...flags: string[]) =>
    (await runHwlabel(["rule", "meter", "A50285BI", "--object", sysfsRoot, ...flags])).stdout;

  await step("by default the chart has nothing of DeviceRules", async () => {
    expect(await renderChart({ plugin: { enabled: true } })).not.toMatch(
      /deviceRules|CustomResourceDefinition|-rules?\b/,
    );
  });

  await step("with names, only the agent may read them, and only those bound to the role may write", async () => {
    await release(cluster, { deviceRules: "names", plugin: DRA, removalGrace: "0s", bootGrace: "0s" });
    await expect.poll(() => rightsOf(cluster, "hwlabel"), POLL).toContain(READ);
    expect(await rightsOf(cluster, "hwlabel-plugin")).not.toContain(READ);
    await waitFor("the definition", () => cluster.kubectl(["get", "devicerules"]).then(() => true));
    await expect(asTeam(["apply", "-f-"], await printed())).rejects.toThrow("forbidden");
    await cluster.kubectl(["create", "clusterrolebinding", "team", "--clusterrole=hwlabel-rule-editor", "--user=team"]);
  });

  await step(
    "the printed object labels a Node under the chart's policies, and its deletion removes the label",
    async () => {
      const node = await nodeWithAgent(cluster);
      const args = ["run", `--config=${(await mountConfig(cluster)).dir}/config.yaml`, sysfsRoot];
      const env = { NODE_NAME: node.name, KUBECONFIG: cluster.writeKubeconfig({ token: node.token }) };
      const since = (await cluster.audit(AGENT_USER)).length;
      const agent = startHwlabel(args, { env });
      onTestFinished(async () => void (await agent.stop()));
      await agent.waitForLog(/labels are up to date/);
      expect(await asTeam(["apply", "-f-"], await printed())).toBe("devicerule.devices.hwlabel/meter created\n");
      await expect.poll(() => cluster.labels(node.name), POLL).toHaveProperty(["hwlabel/meter.count"], "1");
      await asTeam(["delete", "devicerule", "meter"]);
      await expect.poll(() => cluster.labels(node.name), POLL).not.toHaveProperty("hwlabel/meter");
      expect((await cluster.audit(AGENT_USER)).slice(since).filter(({ code = 0 }) => code >= 400)).toEqual([]);
    },
  );

  await step("the policy refuses the attributes that the definition cannot check", async () => {
    const unquoted = deviceRule("a", "match: [{usb: '*', attributes: {bcdDevice: 200}}]");
    for (const [object, words] of [...BAD_ATTRIBUTES, [unquoted, "straight quotes"] as const])
      await expect.poll(() => refusalOf(cluster, object), POLL).toContain(words);
    for (const object of GOOD_OBJECTS) expect(await refusalOf(cluster, object)).toBeUndefined();
  });

  await step("with offers the plugin reads them too, and the printed class selects as the chart's do", async () => {
    await release(cluster, { deviceRules: "offers", plugin: DRA, offer: ["gps"] });
    await expect.poll(() => rightsOf(cluster, "hwlabel-plugin"), POLL).toContain(READ);
    await cluster.kubectl(["apply", "-f-"], await printed("--offer"));
    const selectorOf = async (name: string) =>
      (await cluster.request("GET", `/apis/resource.k8s.io/v1/deviceclasses/${name}.hwlabel`)).spec.selectors[0].cel;
    expect((await selectorOf("meter")).expression).toBe((await selectorOf("gps")).expression.replace("gps", "meter"));
    const daemonSets = objectsIn(await renderChart({ deviceRules: "offers", plugin: { enabled: true } })).filter(
      ({ kind }) => kind === "DaemonSet",
    );
    expect(daemonSets.map(({ spec }) => spec.template.spec.automountServiceAccountToken)).toEqual([true, true]);
  });

  await step("the objects outlast turning the feature off, an uninstall and a new install", async () => {
    const names = async () =>
      (await cluster.request("GET", DEVICE_RULES_PATH)).items.map(({ metadata }) => metadata.name);
    await release(cluster, {});
    await release(cluster, { deviceRules: "names" });
    await helm(["uninstall", "hwlabel", "--namespace=hwlabel", `--kubeconfig=${cluster.kubeconfig}`]);
    expect(await names()).toEqual(["meter"]);
    await release(cluster, { deviceRules: "names" });
    expect(await names()).toEqual(["meter"]);
  });
});
