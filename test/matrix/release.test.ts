// What the release workflow publishes, taken from a real registry as users would take it.
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { helm } from "../manifests/helm.ts";
import { type ControlPlane, startControlPlane } from "../support/control-plane/control-plane.ts";
import { run } from "../support/control-plane/run.ts";
import { findTool } from "../support/control-plane/tools.ts";
import { startArm64Guest } from "../support/guest/arm64.ts";
import { startGuest } from "../support/guest/guest.ts";
import { NODE, startKubelet } from "../support/guest/kubelet.ts";
import { API_URL } from "../support/guest/network.ts";
import { projectDir, startBuilder } from "../support/image/builder.ts";
import { startRegistry } from "../support/image/registry.ts";

const POLL = { timeout: 500_000, interval: 1000 };

let builder: Awaited<ReturnType<typeof startBuilder>>;
let registry: Awaited<ReturnType<typeof startRegistry>>;
let cluster: ControlPlane;
const image = () => `${registry.address}/hwlabel:${manifest.version}`;

beforeAll(async () => {
  [builder, registry] = await Promise.all([startBuilder(), startRegistry()]);
  const flags = await builder.flagsForBothArchitectures(registry.address);
  const PATH = `${dirname(await findTool("helm"))}:${process.env.PATH}`;
  await run(join(projectDir, "scripts/release.sh"), [registry.address, ...flags], { env: { ...builder.env, PATH } });
  cluster = await startControlPlane({ scheduler: true, controllers: true });
}, 1_800_000);

afterAll(() => Promise.all([builder?.stop(), registry?.stop(), cluster?.stop()]));

test("the arm64 image labels a Node from a real hotplug, and lists the stick with its own libusb", async () => {
  const container = await builder.buildah(
    "from",
    "--tls-verify=false",
    "--platform=linux/arm64",
    `docker://${image()}`,
  );
  const root = await builder.buildah("mount", container);
  await cluster.createNode("raspberry");
  const account = await cluster.serviceAccount("raspberry", undefined, API_URL);
  mkdirSync(join(root, "etc"), { recursive: true });
  writeFileSync(join(root, "etc/kubeconfig"), readFileSync(account.kubeconfig));
  // The poll comes only on a leap day, so only a kernel event can bring the label.
  const script = `
    node -p '"running on " + process.arch'
    node /app/dist/hwlabel.js run --kubeconfig=/etc/kubeconfig --node-name=raspberry \\
      --poll-schedule='0 0 29 2 *' --boot-grace=0 --removal-grace=0 &
    until [ -e /dev/ttyUSB0 ]; do sleep 1; done
    node /app/dist/hwlabel.js scan --usb-source=libusb | sed 's/^/libusb: /'
    wait`;
  const guest = await startArm64Guest(root, script, cluster.port);
  onTestFinished(guest.stop);
  const labels = () => cluster.labels("raspberry");

  await expect.poll(guest.output, POLL).toMatch(/running on arm64.*labels are up to date/s);
  await expect.poll(guest.output, POLL).toContain("listening for kernel events");
  expect(await labels()).not.toHaveProperty(["hwlabel/usb.0403.6001"]);
  await guest.plug("usb-serial", "adapter", { serial: "A50285BI" });
  await expect.poll(labels, { timeout: 60_000 }).toHaveProperty(["hwlabel/usb.0403.6001"], "true");
  await expect.poll(guest.output, POLL).toContain("libusb: hwlabel/usb.0403.6001=true");
  await guest.unplug("adapter");
  await expect.poll(labels, { timeout: 60_000 }).not.toHaveProperty(["hwlabel/usb.0403.6001"]);
  await cluster.kubectl(["delete", "node", "raspberry"]);
});

test("the chart installs from the registry, and a real kubelet pulls the image that it names", {
  timeout: 1_200_000,
}, async () => {
  const guest = await startGuest(await portForApiAndRegistry());
  onTestFinished(guest.stop);
  await guest.exec(`busybox nc -ll -p ${registry.port} -e busybox nc ${new URL(API_URL).host} 443 >/dev/null 2>&1 &`);
  await startKubelet(guest, cluster);

  const chart = `oci://${registry.address}/charts/hwlabel`;
  const target = [`--kubeconfig=${cluster.kubeconfig}`, "--namespace=hwlabel", "--create-namespace"];
  await helm(["install", "hwlabel", chart, `--version=${manifest.version}`, "--plain-http", ...target]);

  const events = () => cluster.kubectl(["get", "events", "--namespace=hwlabel"]);
  await expect.poll(events, POLL).toMatch(/Successfully pulled|Failed to pull/);
  expect(await events()).toContain(`Successfully pulled image "${image()}"`);
  await guest.plug("usb-serial", "adapter", { serial: "A50285BI" });
  await expect.poll(() => cluster.labels(NODE), POLL).toHaveProperty(["hwlabel/usb.0403.6001"], "true");
});

/** A guest has one way out. This port leads TLS to the API server, and plain HTTP to the registry. */
async function portForApiAndRegistry() {
  const TLS_HANDSHAKE = 0x16;
  const server = createServer((client) => {
    client.on("error", () => {});
    client.once("data", (first) => {
      const upstream = connect(first[0] === TLS_HANDSHAKE ? cluster.port : registry.port, "127.0.0.1");
      upstream.on("error", () => client.destroy()).write(first);
      client.pipe(upstream).pipe(client);
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return (server.address() as { port: number }).port;
}
