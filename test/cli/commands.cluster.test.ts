import { once } from "node:events";
import { chmodSync, copyFileSync, mkdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { type AddressInfo, connect } from "node:net";
import { hostname } from "node:os";
import { dirname } from "node:path";
import { pipeline } from "node:stream";
import { describe, expect, onTestFinished, test } from "vitest";
import { ADAPTER, ADAPTER_LABELS, createMachine, SENSOR, SENSOR_LABELS, useControlPlane } from "../support/agent.ts";
import { AGENT_RULES } from "../support/control-plane/api.ts";
import { runHwlabel } from "../support/product.ts";
import { scratchDir, scratchFile } from "../support/scratch.ts";

const cluster = useControlPlane();
const asAdmin = (...args: string[]) => runHwlabel(args, { env: { KUBECONFIG: cluster.kubeconfig } });

describe("run --once", () => {
  test("removes with no grace", async () => {
    const machine = await createMachine(cluster);
    await machine.once();
    machine.sysfs.plugUsb("1-1", SENSOR);
    expect((await machine.once()).code).toBe(0);
    expect(await machine.labels()).toEqual(SENSOR_LABELS);
  });

  test("authenticates with a client certificate", async () => {
    const machine = await createMachine(cluster);
    await cluster.grant("by-certificate", AGENT_RULES);
    await machine.once(`--kubeconfig=${(await cluster.clientCertificate("by-certificate")).kubeconfig}`);
    expect(await machine.labels()).toEqual(ADAPTER_LABELS);
  });

  test("authenticates with an exec plugin beside the kubeconfig, which is told the API version", async () => {
    const machine = await createMachine(cluster);
    const script = `#!${process.execPath}
      const { apiVersion } = JSON.parse(process.env.KUBERNETES_EXEC_INFO);
      console.log(JSON.stringify({ apiVersion, kind: "ExecCredential", status: { token: process.env.TOKEN } }));`;
    const plugin = scratchFile("plugin", script);
    chmodSync(plugin, 0o755);
    const exec = {
      apiVersion: "client.authentication.k8s.io/v1",
      command: "./plugin",
      env: [{ name: "TOKEN", value: machine.account.token }],
    };
    copyFileSync(cluster.writeKubeconfig({ exec }), `${dirname(plugin)}/config`);
    await machine.once(`--kubeconfig=${dirname(plugin)}/config`);
    expect(await machine.labels()).toEqual(ADAPTER_LABELS);
  });

  test("goes through a kubeconfig's proxy, with an OIDC token", async () => {
    const machine = await createMachine(cluster);
    const tunnels: string[] = [];
    const proxy = createServer().on("connect", (request, client) => {
      tunnels.push(request.url ?? "");
      client.write("HTTP/1.1 200 OK\r\n\r\n");
      pipeline(client, connect(cluster.port, "127.0.0.1"), client, () => {});
    });
    await once(proxy.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void proxy.close());
    // A ServiceAccount's token is a JWT that has not expired, which is all that the provider looks at.
    const config = JSON.parse(
      readFileSync(
        cluster.writeKubeconfig({ "auth-provider": { name: "oidc", config: { "id-token": machine.account.token } } }),
        "utf8",
      ),
    );
    config.clusters[0].cluster["proxy-url"] = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
    await machine.once(`--kubeconfig=${scratchFile("config", JSON.stringify(config))}`);
    expect(await machine.labels()).toEqual(ADAPTER_LABELS);
    expect(tunnels).toContain(`127.0.0.1:${cluster.port}`);
  });

  test("finds ~/.kube/config and the host name, or else NODE_NAME", async () => {
    const machine = await createMachine(cluster);
    const HOME = scratchDir();
    mkdirSync(`${HOME}/.kube`);
    copyFileSync(machine.account.kubeconfig, `${HOME}/.kube/config`);
    await cluster.createNode(hostname().toLowerCase());
    const env = { HOME, HWLABEL_SYSFS_ROOT: machine.sysfs.root, HWLABEL_ONCE: "true" };
    await runHwlabel(["run"], { env });
    await runHwlabel(["run"], { env: { ...env, NODE_NAME: machine.name } });
    expect([await cluster.labels(hostname().toLowerCase()), await machine.labels()]).toEqual([
      ADAPTER_LABELS,
      ADAPTER_LABELS,
    ]);
  });

  test("fails with one line that names the cause and the remedy, and loses no label", async () => {
    const machine = await createMachine(cluster);
    await machine.once();
    const weak = await cluster.serviceAccount("weak", []);
    const cases: [string, RegExp][] = [
      ["--node-name=nobody", /the Node "nobody" does not exist; set --node-name/],
      [`--kubeconfig=${weak.kubeconfig}`, /403: .*cannot list.*check the RBAC role/],
      [`--kubeconfig=${cluster.writeKubeconfig({ token: "wrong" })}`, /401: .*credentials are wrong/],
      [
        `--kubeconfig=${cluster.writeKubeconfig({ exec: { command: "no-such-plugin" } })}`,
        /cannot get credentials.*no-such-plugin/,
      ],
      [`--sysfs-root=${scratchDir()}`, /is not a sysfs.*check --sysfs-root/],
    ];
    for (const [flag, message] of cases) {
      const { code, stderr } = await machine.once(flag);
      expect({ code, lines: stderr.trimEnd().split("\n") }).toEqual({
        code: 1,
        lines: [expect.stringMatching(message)],
      });
    }
    expect(await machine.labels()).toEqual(ADAPTER_LABELS);
  });

  test("refuses a server whose certificate it cannot verify", async () => {
    const machine = await createMachine(cluster);
    const config = JSON.parse(readFileSync(machine.account.kubeconfig, "utf8"));
    delete config.clusters[0].cluster["certificate-authority-data"];
    const { code, stderr } = await machine.once(`--kubeconfig=${scratchFile("config", JSON.stringify(config))}`);
    expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringContaining("certificate") });
    expect(await machine.requests()).toEqual([]);
  });

  test("gets labels that the server accepts from any strings", async () => {
    const machine = await createMachine(cluster);
    for (const [index, serial] of [
      "{FB0B-9071}",
      "__0X0012",
      "a b/c",
      "®",
      "a\nb",
      "\u001b[31m",
      "a".repeat(42),
      "a".repeat(43),
    ].entries()) {
      machine.sysfs.plugUsb(`2-${index + 1}`, { ...SENSOR, serial, product: "p".repeat(100) });
    }
    expect((await machine.once("--serials")).code).toBe(0);
    expect(Object.keys(await machine.labels()).filter((key) => key.includes("5678.serial."))).toHaveLength(8);
  });
});

describe("devices and rule", () => {
  test("list a node's hardware, filter it, and give a rule that names the chosen twin alone", async () => {
    const machine = await createMachine(cluster);
    machine.sysfs.plugUsb("1-2", { ...ADAPTER, manufacturer: "FTDI", serial: "00123456", tty: "ttyUSB3" });
    machine.sysfs.plugUsb("1-3", { id: "1cf1:0030", product: "ConBee II" });
    await machine.once();
    const { stdout } = await asAdmin("devices", "--node", machine.name);
    expect(stdout).toMatch(
      /0403:6001 .* 00123456 +1-2 +ftdi_sio +\/dev\/serial\/by-id\/usb-FTDI_FT232R_USB_UART_00123456-if00-port0 +-\n/,
    );
    for (const filter of [["zigbee"], ["--name=zigbee"], ["--id=0x1CF1:*"], ["conbee"]]) {
      const { devices } = JSON.parse((await asAdmin("devices", "-o", "json", ...filter)).stdout);
      expect(devices).toMatchObject([{ node: machine.name, vendorId: "1cf1", productId: "0030", names: ["zigbee"] }]);
    }

    expect(await asAdmin("rule", "meter", "--node", machine.name, "0403:6001")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("2 devices"),
    });
    const rule = await asAdmin("rule", "meter", "--node", machine.name, "1-2");
    await machine.once(`--config=${scratchFile("c.yaml", rule.stdout)}`);
    expect((await machine.labels())["hwlabel/meter.count"]).toBe("1");
  });

  test("mark nodes with no data, damaged data or newer data, and name a node that does not exist", async () => {
    for (const [name, text] of [
      ["silent", null],
      ["damaged", '{"version":1,"devices":[null]}'],
      ["newer", '{"version":9}'],
    ]) {
      await cluster.request("POST", "/api/v1/nodes", {
        metadata: { name, annotations: text ? { "hwlabel/devices": text } : {} },
      });
    }
    const { code, stdout } = await asAdmin("devices");
    expect(code).toBe(0);
    expect(stdout).toMatch(/^silent .*no agent has run here/m);
    expect(stdout).toMatch(/^damaged .*is damaged/m);
    expect(stdout).toMatch(/^newer .*newer hwlabel/m);
    expect(await asAdmin("devices", "--node=silnet")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('did you mean "silent"?'),
    });
  });
});

test("devices --missing lists an expected device whose label is left out at the limit", async () => {
  const machine = await createMachine(cluster);
  const rules = Array.from({ length: 128 }, (_, n) => ({ name: `name-${n}`, match: { usb: ADAPTER.id } }));
  await machine.once(`--config=${scratchFile("c.json", JSON.stringify({ rules, expect: ["zigbee"] }))}`);
  expect(await machine.labels()).not.toHaveProperty(["hwlabel/zigbee.missing"]);
  expect(await machine.problems()).toEqual([expect.stringMatching(/^label-limit: left out 3 labels/)]);
  const { stdout } = await asAdmin("devices", "--missing", "--node", machine.name, "-o", "json");
  expect(JSON.parse(stdout).missing).toMatchObject([{ name: "zigbee", expected: 1, present: 0 }]);
});

describe("cleanup", () => {
  test("removes exactly what the agent wrote, and with --dry-run nothing", async () => {
    const foreign = { zone: "attic", "hwlabel/by-hand": "true" };
    const machine = await createMachine(cluster, foreign);
    await machine.edit({ annotations: { note: "mine" } });
    await machine.once("--formats=hwlabel,nudl");
    const rehearsed = await asAdmin("cleanup", "--node", machine.name, "--dry-run");
    expect(rehearsed.stdout).toContain("  - nudl.devic.es/0403_6001\n");
    expect(await machine.labels()).toMatchObject(ADAPTER_LABELS);

    expect(await asAdmin("cleanup", "--node", machine.name)).toEqual({ code: 0, stdout: rehearsed.stdout, stderr: "" });
    expect([await machine.labels(), await machine.annotations()]).toEqual([foreign, { note: "mine" }]);
  });

  test("removes the plugin's annotation, also where no agent has run", async () => {
    const machine = await createMachine(cluster);
    await machine.edit({ annotations: { "hwlabel/allocations": "{}", note: "mine" } });
    expect(await asAdmin("cleanup", "--node", machine.name)).toMatchObject({ code: 0, stderr: "" });
    expect(await machine.annotations()).toEqual({ note: "mine" });
  });

  test("warns of an agent that is there to put the labels back", async () => {
    const machine = await createMachine(cluster);
    await machine.start().ready();
    expect((await asAdmin("cleanup", "--node", machine.name)).stderr).toContain(
      `an agent is still running on ${machine.name}`,
    );
  });

  test("leaves a Node whose list it cannot read, and cleans the rest", async () => {
    const [sound, damaged] = [await createMachine(cluster), await createMachine(cluster)];
    await Promise.all([sound.once(), damaged.once()]);
    await damaged.edit({ annotations: { "hwlabel/owned": "?" } });
    expect(await asAdmin("cleanup", "--all")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(`${damaged.name}: left as it is`),
    });
    expect([await sound.labels(), await damaged.labels()]).toEqual([{}, ADAPTER_LABELS]);
  });
});
