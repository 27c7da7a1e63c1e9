import { dirname } from "node:path";
import { expect, test } from "vitest";
import { findClusterAccess } from "../../../../agent/core/kube/kubeconfig/cluster-access.ts";
import { scratchFile } from "../../../support/scratch.ts";

const kubeconfig = (name: string) => `current-context: ${name}
contexts: [{name: ${name}, context: {cluster: shared, user: ${name}, namespace: ${name}-space}}]
clusters: [{name: shared, cluster: {server: "https://${name}.invalid", certificate-authority: ca.crt}}]
users: [{name: ${name}, user: {tokenFile: token}}]
`;

test("several files merge as in kubectl: the first wins, a missing one is skipped, and paths are relative to their own file", async () => {
  const [first, second] = ["first", "second"].map((name) => scratchFile("config", kubeconfig(name)));
  const env = { KUBECONFIG: `/no/such:${first}:${second}` };
  expect((await findClusterAccess({}, env)).namespace).toBe("first-space");
  expect(await findClusterAccess({ context: "second" }, env)).toMatchObject({
    cluster: { server: "https://first.invalid", "certificate-authority": `${dirname(first)}/ca.crt` },
    user: { tokenFile: `${dirname(second)}/token` },
    namespace: "second-space",
  });
});

test("a file that PowerShell saved reads like a clean one", async () => {
  const file = scratchFile("config", Buffer.from(`\ufeff${kubeconfig("home").replaceAll("\n", "\r\n")}`, "utf16le"));
  expect((await findClusterAccess({ kubeconfig: file }, {})).cluster.server).toBe("https://home.invalid");
});

test("a file in UTF-16 with no byte order mark is refused with the remedy", async () => {
  const file = scratchFile("config", Buffer.from(kubeconfig("home"), "utf16le"));
  await expect(findClusterAccess({ kubeconfig: file }, {})).rejects.toThrow("save it as UTF-8");
});

test("a misspelt context is refused with the likely one", async () => {
  const file = scratchFile("config", kubeconfig("home"));
  await expect(findClusterAccess({ kubeconfig: file, context: "hoem" }, {})).rejects.toThrow(
    'no context "hoem"; did you mean "home"?',
  );
});

test("an empty kubeconfig gives no server to fall back on", async () => {
  await expect(findClusterAccess({ kubeconfig: scratchFile("config", "") }, {})).rejects.toThrow("no current-context");
});

test("a name or a token that looks like a number keeps its spelling", async () => {
  const file = scratchFile("config", kubeconfig("007").replace("tokenFile: token", "token: 12e3"));
  expect((await findClusterAccess({ kubeconfig: file, context: "007" }, {})).user).toEqual({ token: "12e3" });
});

test("a file that was pasted with no-break spaces reads like a clean one", async () => {
  const file = scratchFile("config", kubeconfig("home").replaceAll(": ", ":\u00a0"));
  expect((await findClusterAccess({ kubeconfig: file }, {})).cluster.server).toBe("https://home.invalid");
});
