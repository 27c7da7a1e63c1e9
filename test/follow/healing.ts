// follow heals an app on a real kubelet, for test/matrix/follow.test.ts.
import { expect } from "vitest";
import type { TestNode } from "../support/guest/node.ts";
import { consumerSpec, TIMEOUT_MS } from "../support/guest/pods.ts";
import { waitFor } from "../support/wait.ts";
import { eventsOf, FOLLOW_RULES, podsOf, startFollow } from "./workloads.ts";

/**
 * Starts follow, and a Deployment that uses the stick with the serial `OLD`. The plugin must offer such sticks as
 * `meter`, and have none plugged in. `container` and `spec` say how the pod asks for it.
 */
export async function startShop(node: TestNode, app: string, container: object, spec?: object) {
  const account = await node.cluster.serviceAccount(`follow-${app}`, FOLLOW_RULES);
  const follow = await startFollow(account.kubeconfig);
  const plug = (serial: string, port = "1") => node.plugSerial(`${app}-${serial}`, { serial, port, bus: "usb.0" });
  const unplug = (serial: string) => node.unplugSerial(`${app}-${serial}`);
  const labels = { app };
  await plug("OLD");
  await node.cluster.request("POST", "/apis/apps/v1/namespaces/default/deployments", {
    metadata: { name: app },
    spec: {
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: consumerSpec(container, spec) },
    },
  });
  let pod = await node.pods.ofApp(app);
  const evicted: string[] = [];

  async function expectToReach(serial: string) {
    await node.pods.exec(pod, `printf ${pod}. >/dev/hwlabel/meter`);
    await waitFor(`${pod} to reach ${serial}`, () => node.guest.received(`${app}-${serial}`).includes(`${pod}.`));
  }
  await expectToReach("OLD");

  async function expectNoOtherEviction() {
    const evictions = (await node.cluster.audit(account.user)).filter(({ resource }) => resource === "pods/eviction");
    expect(evictions.map(({ name }) => name)).toEqual(evicted);
  }

  return {
    plug,
    unplug,
    crash: () => node.pods.crash(pod),

    /** The pod is evicted once, with an Event that says `why`, and its replacement writes to the stick `serial`. */
    async expectHealing(why: RegExp, serial: string) {
      const old = pod;
      evicted.push(old);
      const isGone = async () =>
        (await podsOf(node.cluster, `app=${app}`)).every(({ metadata }) => metadata.name !== old);
      await waitFor(`${old} to be evicted`, isGone, TIMEOUT_MS);
      pod = await node.pods.ofApp(app);
      await expectToReach(serial);
      const events = (await eventsOf(node.cluster, old)).filter(({ reason }) => reason === "FollowingDevice");
      expect(events).toMatchObject([{ message: expect.stringMatching(why) }]);
      await expectNoOtherEviction();
    },

    /** The same pod comes to reach the stick `serial` again. */
    async expectMending(serial: string) {
      const arrives = async () => {
        await node.pods.exec(pod, "printf mended. >/dev/hwlabel/meter");
        return node.guest.received(`${app}-${serial}`).includes("mended.");
      };
      await waitFor(`${pod} to reach ${serial} again`, arrives, TIMEOUT_MS);
      await expectNoOtherEviction();
    },

    async stop(...plugged: string[]) {
      await follow.stop();
      await node.cluster.kubectl(["delete", `deployment/${app}`]);
      for (const serial of plugged) await unplug(serial);
    },
  };
}

type Shop = Awaited<ReturnType<typeof startShop>>;

/** The app exits when its scanner goes, and its container cannot start again without that unit. */
export async function swapScanner(shop: Shop) {
  await shop.unplug("OLD");
  await shop.crash();
  await shop.plug("NEW");
  await shop.expectHealing(/serial OLD\), but has another that is free .*serial NEW\), and the pod fits guest$/, "NEW");
}
