import { expect, test } from "vitest";
import type { Limits } from "../../../agent/core/kube/client.ts";
import { waitFor } from "../../support/wait.ts";
import { connect } from "./connect.ts";
import { answer, hangUp, type Mishap, refuseStream, type ServerOptions } from "./parity/api-server.ts";
import { createScene } from "./parity/scene.ts";

const NODES = "/api/v1/nodes";
const NEVER = new AbortController().signal;
const BUSY = answer(429, { "retry-after": "0" });

async function start(options: ServerOptions, limits?: Partial<Limits>) {
  const scene = createScene();
  await scene.serve(options);
  return { client: await connect(await scene.writeKubeconfig({}), limits), requests: () => scene.callers().length };
}

test("requests, watches and every kind of retry take their turns within one rate limit", async () => {
  const mishaps = [answer(200, {}, ""), BUSY, answer(401), refuseStream, answer(503, { "retry-after": "0" })];
  const { client, requests } = await start({ mishaps }, { burst: 6, refillMs: 3_600_000 });
  await client.watch(NODES, {}, () => {}, NEVER);
  await client.request("GET", NODES);
  expect(requests()).toBe(6);
  await expect(client.request("GET", NODES, { signal: AbortSignal.timeout(500) })).rejects.toThrow("cancelled");
  expect(requests()).toBe(6);
});

test("requests past the burst wait, and all get through", async () => {
  const { client } = await start({}, { burst: 2, refillMs: 20 });
  const began = performance.now();
  await Promise.all(Array.from({ length: 22 }, () => client.request("GET", NODES)));
  expect(performance.now() - began).toBeGreaterThan(390);
});

test("a write whose connection is lost is not sent again, as it may have been applied", async () => {
  const { client, requests } = await start({ protocol: "http/1.1", mishaps: [hangUp] });
  await expect(client.request("POST", NODES, { body: {} })).rejects.toThrow("cannot reach");
  expect(requests()).toBe(1);
});

test("without retry, a request is sent again only if the server never took it", async () => {
  const { client, requests } = await start({ mishaps: [refuseStream, BUSY] });
  await expect(client.request("POST", NODES, { body: {}, retry: false })).rejects.toMatchObject({ status: 429 });
  expect(requests()).toBe(2);
});

test.each<[string, Mishap]>([
  ["for a reply", () => {}],
  ["for its retry", answer(429, { "retry-after": "300" })],
])("closing the client ends a request that waits %s", async (_for, mishap) => {
  const { client, requests } = await start({ mishaps: [mishap] }, { requestMs: 3_600_000 });
  const ended = expect(client.request("GET", NODES)).rejects.toThrow("the request was cancelled");
  await waitFor("the request", requests);
  await client.request("GET", NODES);
  client.close();
  await ended;
});

test("a bug in a watch's callback comes out as itself", async () => {
  const { client } = await start({ mishaps: [answer(200, {}, '{"type": "ADDED", "object": {}}\n')] });
  const bug = new TypeError("a bug");
  const onEvent = () => {
    throw bug;
  };
  await expect(client.watch(NODES, {}, onEvent, NEVER)).rejects.toBe(bug);
});

test("a login page in place of a watch, or a redirect to one, is named", async () => {
  const { client } = await start({ mishaps: [answer(200, {}, "<html>\n"), answer(302, { location: "/login" })] });
  await expect(client.watch(NODES, {}, () => {}, NEVER)).rejects.toThrow('not JSON: "<html>"');
  await expect(client.request("GET", NODES)).rejects.toThrow('a redirect to "/login"');
});
