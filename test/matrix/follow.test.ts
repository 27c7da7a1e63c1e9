import { afterAll, afterEach, beforeAll } from "vitest";
import { startShop, swapScanner } from "../follow/healing.ts";
import { startNode, type TestNode } from "../support/guest/node.ts";
import { scenario } from "../support/scenario.ts";

const CONFIG = { rules: [{ name: "meter", match: { usb: "0403:6001" } }], offer: ["meter"] };
const WAYS = {
  "device-plugin": [{ resources: { limits: { "hwlabel/meter": 1 } } }],
  dra: [
    { resources: { claims: [{ name: "meter" }] } },
    { resourceClaims: [{ name: "meter", resourceClaimTemplateName: "meter" }] },
  ],
};
let node: TestNode;

beforeAll(async () => {
  node = await startNode();
  await node.cluster.request("POST", "/apis/resource.k8s.io/v1/namespaces/default/resourceclaimtemplates", {
    metadata: { name: "meter" },
    spec: { spec: { devices: { requests: [{ name: "meter", exactly: { deviceClassName: "meter.hwlabel" } }] } } },
  });
});
afterAll(() => node?.stop());
afterEach(async ({ task }) => {
  if (task.result?.state === "fail") console.error(await node.report());
});

for (const [api, [container, spec]] of Object.entries(WAYS)) {
  scenario(`follow heals an app on its own node, with ${api}`, async (step) => {
    await node.install({ plugin: { enabled: true, api }, ...CONFIG });
    const shop = await startShop(node, api, container, spec);

    await step("a scanner is swapped for one with another serial", () => swapScanner(shop));

    await step("the scanner is replugged as another tty, and the plugin mends that with no eviction", async () => {
      await shop.unplug("NEW");
      // A device that is not offered takes its number.
      await node.guest.gadgets.plug(`other-${api}`, { id: "10c4:0001", functions: ["serial"] });
      await shop.plug("NEW");
      await shop.expectMending("NEW");
      await node.guest.gadgets.unplug(`other-${api}`);
    });
    await shop.stop("NEW");
  });
}
