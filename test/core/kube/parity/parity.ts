import { describe, expect, test } from "vitest";
import { NODE_NAMES } from "./api-server.ts";
import { type Client, listNodes } from "./clients.ts";
import { KUBECONFIGS, type Outcome } from "./kubeconfigs.ts";
import { createScene, type Scene, type Setup } from "./scene.ts";

/** Declares a test for each kubeconfig, which every one of its clients must read alike. */
export function testParity(clientsFor: (outcome: Outcome) => Client[]) {
  for (const [topic, rows] of Object.entries(KUBECONFIGS)) {
    describe(`hwlabel does as kubectl: ${topic}`, () => {
      for (const [name, arrange, outcome = {}] of rows) {
        test(name, async () => {
          await Promise.all(
            clientsFor(outcome).map(async (client) => {
              const scene = createScene();
              await expectOutcome(client, scene, await arrange(scene), outcome);
            }),
          );
        });
      }
    });
  }
}

async function expectOutcome(client: Client, scene: Scene, setup: Setup, outcome: Outcome) {
  const { caller = { authorization: "Bearer secret" }, proxied, fails, shows, requests, typing, afterwards } = outcome;
  await scene.writeKubeconfig(setup);
  const { code, stdout, stderr } = await listNodes(client, { HOME: scene.home, ...setup.env }, setup.args, typing);
  const check = (actual: unknown) => expect.soft(actual, `${client}, which said: ${stderr}`);

  check(code === 0).toBe(!fails);
  check(NODE_NAMES.filter((name) => stdout.includes(name))).toEqual(fails ? [] : NODE_NAMES);
  check(scene.callers()).toEqual(Array(requests ?? (fails ? 0 : 2)).fill(caller));
  check([...scene.proxied]).toEqual(proxied ? [proxied] : []);
  if (shows) check(stderr).toContain(shows);
  if (fails && client !== "kubectl") {
    check(stderr).toMatch(fails);
    check(stderr).not.toMatch(/secret|\n\s+at /);
  }
  await afterwards?.(scene);
}
