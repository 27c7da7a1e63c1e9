import { expect, onTestFinished, test } from "vitest";
import { startControlPlane } from "./control-plane.ts";

test("the audit log holds every request, with its outcome, by the time that its reply is in", async () => {
  const cluster = await startControlPlane();
  onTestFinished(cluster.stop);
  await cluster.createNode("attic");
  const { user, token } = await cluster.serviceAccount("agent");
  const body = { metadata: { labels: { colour: "red" } } };

  await cluster.request("PATCH", "/api/v1/nodes/attic?dryRun=All", body, { token });
  await cluster.tryRequest("DELETE", "/api/v1/nodes/attic", undefined, { token });
  await cluster.request("PATCH", "/api/v1/nodes/attic", body, { token });

  expect(await cluster.audit(user)).toMatchObject([
    { verb: "patch", code: 200, write: false },
    { verb: "delete", code: 403, write: true },
    { verb: "patch", code: 200, write: true, resource: "nodes", name: "attic", body },
  ]);
});

test("a server that cannot start fails the start with its own words", async () => {
  const started = startControlPlane({ apiServerFlags: ["--no-such-flag"] });
  await expect(started).rejects.toThrow(/kube-apiserver ended with exit code 1.*unknown flag: --no-such-flag/s);
});
