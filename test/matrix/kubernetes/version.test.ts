import { expect, test } from "vitest";
import { useControlPlane } from "../../support/agent.ts";

const cluster = useControlPlane();

// A kube-apiserver on PATH or in KUBEBUILDER_ASSETS would be used in its place.
test("the tests run on the older release that they were asked for", async () => {
  const { gitVersion } = await cluster.request("GET", "/version");
  expect(gitVersion).toContain(`v${process.env.TEST_KUBERNETES_VERSION}`);
});
