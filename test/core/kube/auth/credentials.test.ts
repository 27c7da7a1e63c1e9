import { lstatSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { waitFor } from "../../../support/wait.ts";
import { connect } from "../connect.ts";
import { answer } from "../parity/api-server.ts";
import { EXPIRED_TOKEN, FRESH_TOKEN, startIssuer } from "../parity/issuer.ts";
import { createScene, root, type Scene, serving } from "../parity/scene.ts";

const NODES = "/api/v1/nodes";

/** A user whose plugin prints what the file `status` holds at that time. */
function pluginPrinting(scene: Scene, status: object) {
  return { exec: { command: "cat", args: [scene.file("status", JSON.stringify({ status }))] } };
}

const tokens = (scene: Scene) => scene.callers().map(({ authorization }) => authorization?.replace("Bearer ", ""));

test("a plugin's token is kept until the server refuses it", async () => {
  const scene = createScene();
  await scene.serve({ mishaps: [undefined, answer(401)] });
  const client = await connect(await scene.writeKubeconfig({ user: pluginPrinting(scene, { token: "old" }) }));
  await client.request("GET", NODES);
  pluginPrinting(scene, { token: "new" });
  await client.request("GET", NODES);
  expect(tokens(scene)).toEqual(["old", "old", "new"]);
});

test("when a plugin's certificate expires, the next request comes with the new one", async () => {
  const scene = createScene();
  const issue = async (name: string) => {
    const { cert, key } = await root.client(name);
    const expirationTimestamp = "2020-01-01T00:00:00Z";
    return pluginPrinting(scene, { clientCertificateData: cert, clientKeyData: key, expirationTimestamp });
  };
  const client = await connect(await scene.writeKubeconfig({ user: await issue("old") }));
  await client.request("GET", NODES);
  await issue("new");
  await client.request("GET", NODES);
  expect(scene.callers()).toEqual([{ certificate: "old" }, { certificate: "new" }]);
});

test("closing the client ends a plugin that still waits", async () => {
  const scene = createScene();
  const file = scene.file("pid", "");
  const exec = { command: "sh", args: ["-c", `echo $$ >${file}; exec sleep 600`] };
  const client = await connect(await scene.writeKubeconfig({ user: { exec } }));
  const ended = expect(client.request("GET", NODES)).rejects.toThrow("cancelled");
  const pid = await waitFor("the plugin", () => Number(readFileSync(file, "utf8")));
  client.close();
  await ended;
  await waitFor("its end", () => expect(() => process.kill(pid, 0)).toThrow("ESRCH") ?? true);
});

test.each(["gcp", "azure"])("the auth-provider %s, which kubectl has dropped, still gives its token", async (name) => {
  const scene = createScene();
  const user = { "auth-provider": { name, config: { "access-token": "kept" } } };
  await (await connect(await scene.writeKubeconfig({ user }))).request("GET", NODES);
  expect(tokens(scene)).toEqual(["kept"]);
});

async function expiredLogin(scene: Scene, save: (yaml: string) => string) {
  const config = {
    "idp-issuer-url": await startIssuer(serving),
    "idp-certificate-authority": scene.file("issuer.pem", root.ca),
    ...{ "client-id": "cli", "client-secret": "s3/cret", "id-token": EXPIRED_TOKEN, "refresh-token": "first" },
  };
  return scene.writeKubeconfig({ user: { "auth-provider": { name: "oidc", config } }, save });
}

test("renewed OIDC tokens are saved through a link, and the file keeps its comments and its mode", async () => {
  const scene = createScene();
  const file = await expiredLogin(scene, (yaml) => `# mine\n${yaml}`);
  const link = `${scene.home}/link`;
  symlinkSync(file, link);
  const words = () => readFileSync(file, "utf8").split(/\s+/).join(" ");
  const [before, { mode }] = [words(), statSync(file)];
  for (const client of [await connect(link), await connect(link)]) await client.request("GET", NODES);
  expect(tokens(scene)).toEqual([FRESH_TOKEN, FRESH_TOKEN]);
  expect(words()).toBe(before.replace(EXPIRED_TOKEN, FRESH_TOKEN).replace("token: first", "token: second"));
  expect([lstatSync(link).isSymbolicLink(), statSync(file).mode]).toEqual([true, mode]);
});

test("a refresh token is not spent when the next one could not be saved", async () => {
  const scene = createScene();
  const file = await expiredLogin(scene, (yaml) => yaml);
  const plain = readFileSync(file, "utf8");
  scene.file(
    "config",
    plain.replace("    user:\n", "    spare: &me\n").replace("contexts:", "    user: *me\ncontexts:"),
  );
  const client = await connect(file);
  await expect(client.request("GET", NODES)).rejects.toThrow("behind a YAML alias");
  scene.file("config", plain);
  await client.request("GET", NODES);
  expect(tokens(scene)).toEqual([FRESH_TOKEN]);
});
