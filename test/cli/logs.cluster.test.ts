import { expect, test } from "vitest";
import { FOLLOW_RULES, startFollow } from "../follow/workloads.ts";
import { createMachine, useControlPlane } from "../support/agent.ts";

const cluster = useControlPlane();
const notJson = (log: string) => log.split("\n").filter((line) => line !== "" && !line.startsWith("{"));

test("the log of run is only JSON", async () => {
  const agent = (await createMachine(cluster)).start(["--listen=127.0.0.1:0"]);
  await agent.ready();
  await agent.passes();
  expect(notJson((await agent.stop()).stderr)).toEqual([]);
});

test("the log of follow is only JSON", async () => {
  const { kubeconfig } = await cluster.serviceAccount("follow", FOLLOW_RULES);
  const { stderr } = await (await startFollow(kubeconfig)).stop();
  expect(notJson(stderr)).toEqual([]);
});
