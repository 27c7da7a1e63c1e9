import { expect, test } from "vitest";
import { perQuery } from "../../../../agent/core/scheduling/cluster/cluster.ts";

test("a query that many pods share is answered once, however many pods with a query of their own come between them", () => {
  const computed = [];
  const lookUp = perQuery((_, query: string) => computed.push(query) > 0);
  const cluster = { prefix: "hwlabel", nodes: new Map() };
  for (let pod = 0; pod < 1000; pod++) {
    lookUp(cluster, "shared");
    lookUp(cluster, `serial-${pod}`);
  }
  expect(computed.filter((query) => query === "shared")).toHaveLength(1);
});
