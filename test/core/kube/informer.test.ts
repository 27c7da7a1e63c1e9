import { expect, onTestFinished, test } from "vitest";
import { Informer } from "../../../agent/core/kube/informer.ts";
import type { Node } from "../../../agent/core/kube/types.ts";
import { waitFor } from "../../support/wait.ts";
import { connect } from "./connect.ts";
import { answer, type Mishap } from "./parity/api-server.ts";
import { createScene } from "./parity/scene.ts";

const node = (name: string, version: number, step = `${version}`) => ({
  metadata: { name, resourceVersion: `${version}`, labels: { step } },
});
const list = (version: number, ...items: object[]) =>
  answer(200, {}, JSON.stringify({ metadata: { resourceVersion: `${version}` }, items }));

/** An informer of a server that gives these answers. `undefined` is a watch that the test speaks on. */
async function start(...answers: (Mishap | undefined)[]) {
  const asked: string[] = [];
  let watch: Parameters<Mishap>[1] | undefined;
  const open: Mishap = (_request, response) => {
    watch = response.writeHead(200);
  };
  const mishaps = answers.map(
    (mishap = open): Mishap =>
      (request, response) => {
        asked.push(/resourceVersion=(\d+)/.exec(request.url)?.[1] ?? "list");
        mishap(request, response);
      },
  );
  const scene = createScene();
  await scene.serve({ mishaps });
  const informer = new Informer<Node, string>(await connect(await scene.writeKubeconfig({})), {
    path: "/api/v1/nodes",
    keyOf: ({ metadata }) => metadata.name,
    keep: ({ metadata }) => metadata.labels?.step,
  });
  const changes: object[] = [];
  const errors: unknown[] = [];
  const stop = new AbortController();
  const listener = {
    onChange: () => changes.push(Object.fromEntries(informer.items)),
    onError: errors.push.bind(errors),
  };
  const running = informer.run(listener, stop.signal);
  onTestFinished(() => {
    stop.abort();
    return running;
  });
  const { stream } = await waitFor("the watch", () => watch);
  const say = (type: string, object: object) => stream.write(`${JSON.stringify({ type, object })}\n`);
  return { informer, asked, changes, errors, say, end: () => stream.end() };
}

test("a watch that ends goes on from its last bookmark, with no list", async () => {
  const { asked, say, end, changes } = await start(list(5, node("a", 5)), undefined, undefined);
  say("BOOKMARK", { metadata: { resourceVersion: "9" } });
  end();
  await waitFor("the next watch", () => asked.length === 3);
  expect({ asked, changes }).toEqual({ asked: ["list", "5", "9"], changes: [{ a: "5" }] });
});

test("a watch that has expired starts over from a list, which shows what has gone, and is no error", async () => {
  const { asked, say, changes, errors } = await start(
    list(5, node("a", 5)),
    undefined,
    list(9, node("b", 8)),
    undefined,
  );
  say("ERROR", { code: 410, message: "too old" });
  await waitFor("the next watch", () => asked.length === 4);
  expect({ asked, changes, errors }).toEqual({
    asked: ["list", "5", "list", "9"],
    changes: [{ a: "5" }, { b: "8" }],
    errors: [],
  });
});

test("neither an event that a write's reply has overtaken, nor one that changes nothing kept, is heard", async () => {
  const { informer, say, changes } = await start(list(5, node("a", 5)), undefined);
  informer.noteWritten(node("a", 7));
  for (const object of [node("a", 6), node("a", 7), node("a", 8, "7"), node("b", 9)]) say("MODIFIED", object);
  await waitFor("the last event", () => informer.items.has("b"));
  expect(changes).toEqual([{ a: "5" }, { a: "7", b: "9" }]);
});
