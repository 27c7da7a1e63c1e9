import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { expect } from "vitest";
import { parse } from "yaml";
import { type Certificate, createAuthority } from "../../../support/control-plane/certificates.ts";
import type { NodeVersion } from "../../../support/node-versions.ts";
import { answer, type Caller, goAway, hangUp, refuseStream, type ServerOptions } from "./api-server.ts";
import type { Typing } from "./clients.ts";
import { EXPIRED_TOKEN, FRESH_TOKEN, startIssuer } from "./issuer.ts";
import { intermediate, NOT_LOOPBACK, root, type Scene, type Setup, serving } from "./scene.ts";

type Arrange = (scene: Scene) => Setup | Promise<Setup>;

/** What must hold for kubectl and for hwlabel alike. */
export interface Outcome {
  /** Who the server must see; by default the token `secret`. */
  caller?: Caller;
  /** The host that the proxy must be asked for; by default no proxy may be. */
  proxied?: string;
  /** Both must fail, and hwlabel with these words. */
  fails?: RegExp;
  /** What both must show on standard error. */
  shows?: string;
  /** How often both must ask for Nodes. */
  requests?: number;
  typing?: Typing;
  afterwards?: (scene: Scene) => unknown;
  alsoOn?: NodeVersion;
}

const alice = await root.client("alice");
const bob = await intermediate.client("bob");
const stranger = await createAuthority();
const belowIntermediate = await intermediate.server(["127.0.0.1"]);
const forAnotherName = await root.server(["api.invalid"]);
const expired = await root.server(["127.0.0.1"], new Date(Date.now() - 60_000));

const NO_CA = { "certificate-authority-data": undefined };
const V1 = "client.authentication.k8s.io/v1";
const LATER = { "retry-after": "0" };
const FROM_PLUGIN = { authorization: "Bearer from-plugin" };
const RENEWED = { authorization: `Bearer ${FRESH_TOKEN}` };

const inline = ({ cert, key }: Certificate) => ({
  "client-certificate-data": btoa(cert),
  "client-key-data": btoa(key),
});

const served =
  (options: ServerOptions, setup: Setup = {}): Arrange =>
  ({ serve }) =>
    serve(options).then(() => setup);

const at =
  (address: string, options: ServerOptions = {}, setup: Setup = {}): Arrange =>
  async ({ serve }) => ({ ...setup, cluster: { server: address.replace("PORT", `${await serve(options)}`) } });

/** `PROXY` in a variable, or in the `proxy-url` among them, stands for the proxy's address. */
const through =
  (kind: "http" | "https" | "socks5", values: Record<string, string>, login?: string, host = NOT_LOOPBACK): Arrange =>
  async ({ serve, proxy }) => {
    const [address, port] = [await proxy(kind, login), await serve()];
    const filled = JSON.stringify(values)
      .replace(/\bPROXY\b/g, address)
      .replace("PORT", `${port}`);
    const { "proxy-url": url, ...env } = JSON.parse(filled);
    return { cluster: { server: `https://${host}:${port}`, "proxy-url": url }, env };
  };

/** A user whose plugin runs `script` in a shell, and then prints `status`, in which the script's variables count. */
const plugin =
  (script: string, exec: object = {}, status: object = { token: "from-plugin" }, setup: Setup = {}): Arrange =>
  ({ file }) => {
    const apiVersion = "apiVersion" in exec ? exec.apiVersion : V1;
    const credential = JSON.stringify({ kind: "ExecCredential", apiVersion, status });
    file("bin/login", `#!/bin/sh\n${script}\ncat <<END\n${credential}\nEND\n`);
    const user = { ...setup.user, exec: { apiVersion, command: "bin/login", interactiveMode: "IfAvailable", ...exec } };
    return { ...setup, user };
  };

const oidc =
  (config: object = {}, wantsSecretIn?: "form", setup: Setup = {}): Arrange =>
  async () => {
    const issuer = {
      "idp-issuer-url": await startIssuer(serving, wantsSecretIn),
      "idp-certificate-authority-data": btoa(root.ca),
    };
    const login = {
      "client-id": "cli",
      "client-secret": "s3/cret",
      "id-token": EXPIRED_TOKEN,
      "refresh-token": "first",
    };
    return { ...setup, user: { "auth-provider": { name: "oidc", config: { ...issuer, ...login, ...config } } } };
  };

const read = ({ home }: Scene, name: string) => readFileSync(`${home}/${name}`, "utf8");

const savedTokens = (scene: Scene) =>
  expect(parse(read(scene, ".kube/config")).users[0].user["auth-provider"].config).toMatchObject({
    "id-token": FRESH_TOKEN,
    "refresh-token": "second",
    "client-id": "cli",
  });

export const KUBECONFIGS: Record<string, [name: string, arrange: Arrange, outcome?: Outcome][]> = {
  "the file": [
    ["as kubectl writes it", () => ({})],
    ["as JSON", () => ({ save: (yaml) => JSON.stringify(parse(yaml), null, "\t") })],
    [
      "saved by PowerShell",
      () => ({ save: (yaml) => Buffer.from(`\ufeff${yaml.replaceAll("\n", "\r\n")}`, "utf16le") }),
    ],
    ["with CR as its line ends", () => ({ save: (yaml) => yaml.replaceAll("\n", "\r") })],
    ["with a second document", () => ({ save: (yaml) => `${yaml}---\ncurrent-context: other\n` })],
    [
      "with an anchor, a merge and a key twice",
      () => ({
        save: (yaml) =>
          `base: &base {token: secret}\ncurrent-context: other\n${yaml.replace("token: secret", "<<: *base")}`,
      }),
    ],
    [
      "with a broken context that is not chosen",
      () => ({ save: (yaml) => yaml.replace("contexts:\n", "contexts:\n  - {name: old, context: {cluster: ''}}\n") }),
    ],
    [
      "chosen by --context",
      () => ({
        save: (yaml) => yaml.replace("current-context: test", "current-context: gone"),
        args: ["--context=test"],
      }),
    ],
    [
      "among several in KUBECONFIG, where the first of a name wins",
      ({ file, home }) => {
        file("work/token", "from-file");
        const first = file("work/config", "users: [{name: test, user: {tokenFile: token}}]");
        return { env: { KUBECONFIG: `${home}/none::${first}:${home}/.kube/config` } };
      },
      { caller: { authorization: "Bearer from-file" } },
    ],
    [
      "that is not YAML",
      () => ({ save: (yaml) => yaml.replace("token: secret", "token: secret: a") }),
      { fails: /kubeconfig \S+: line 12: not valid YAML/ },
    ],
  ],

  trust: [
    [
      "an intermediate as the CA",
      served({ tls: belowIntermediate }, { cluster: { "certificate-authority-data": btoa(intermediate.ca) } }),
    ],
    [
      "a root, with the intermediate from the server",
      served({ tls: { ...belowIntermediate, cert: belowIntermediate.cert + intermediate.ca } }),
    ],
    [
      "the server's own certificate as the CA",
      () => ({ cluster: { "certificate-authority-data": btoa(serving.cert) } }),
    ],
    [
      "the old CA and the new, of one name, in a file with comments",
      ({ file }) => {
        file("ca.pem", `# old\n${stranger.ca}\n# new\n${root.ca}`.replaceAll("\n", "\r\n"));
        return { cluster: { ...NO_CA, "certificate-authority": "ca.pem" } };
      },
    ],
    ["a CA only in SSL_CERT_FILE", ({ file }) => ({ cluster: NO_CA, env: { SSL_CERT_FILE: file("ca", root.ca) } })],
    [
      "a CA only in SSL_CERT_DIR",
      ({ file }) => ({ cluster: NO_CA, env: { SSL_CERT_DIR: dirname(file("certs/any.crt", root.ca)) } }),
    ],
    ["insecure-skip-tls-verify", () => ({ cluster: { ...NO_CA, "insecure-skip-tls-verify": "yes" } })],
    ["tls-server-name", served({ tls: forAnotherName }, { cluster: { "tls-server-name": "api.invalid" } })],
    [
      "no CA anywhere",
      () => ({ cluster: NO_CA }),
      { fails: /not trusted, so check the cluster's certificate-authority/ },
    ],
    [
      "another CA, which the system's store does not make up for",
      ({ file }) => ({
        cluster: { "certificate-authority-data": btoa(stranger.ca) },
        env: { SSL_CERT_FILE: file("ca", root.ca) },
      }),
      { fails: /not trusted/ },
    ],
    [
      "a certificate for another name",
      served({ tls: forAnotherName }),
      { fails: /is for DNS:api.invalid, and not for 127.0.0.1; use/ },
    ],
    ["an expired certificate", served({ tls: expired }), { fails: /has expired; check this machine's clock/ }],
    [
      "a CA that is not PEM",
      () => ({ cluster: { "certificate-authority-data": btoa("text") } }),
      { fails: /certificate-authority-data is not PEM/ },
    ],
  ],

  "the address": [
    ["a name", at("https://localhost:PORT")],
    ["IPv6", at("https://[::1]:PORT", { host: "::1" }), { alsoOn: "26.5" }],
    [
      "IPv6, with a certificate for another address",
      at("https://[::1]:PORT", {
        host: "::1",
        tls: { ...belowIntermediate, cert: belowIntermediate.cert + intermediate.ca },
      }),
      { alsoOn: "26.5", fails: /not for ::1/ },
    ],
    ["a path, as Rancher gives", at("https://127.0.0.1:PORT/k8s/clusters/c-1/", { prefix: "/k8s/clusters/c-1" })],
    [
      "a login in it",
      at("https://me:p%40ss@127.0.0.1:PORT"),
      { caller: { authorization: `Basic ${btoa("me:p@ss")}` } },
    ],
    [
      "a login in it, which no error shows",
      at("https://me:secret@127.0.0.1:PORT", { tls: expired }),
      { fails: /at https:\/\/127/ },
    ],
    ["a server without HTTP/2", served({ protocol: "http/1.1" })],
    ["plain HTTP, which gets no secret", at("http://127.0.0.1:PORT", { protocol: "plain" }), { caller: {} }],
    [
      "no scheme, and a user that is gone",
      at("127.0.0.1:PORT", { protocol: "plain" }, { context: { user: "gone" } }),
      { caller: {} },
    ],
    ["HTTPS to a plain server", served({ protocol: "plain" }), { fails: /TLS failed.*speaks HTTPS/ }],
  ],

  proxies: [
    ["HTTPS_PROXY", through("http", { HTTPS_PROXY: "http://PROXY" }), { proxied: NOT_LOOPBACK }],
    [
      "https_proxy, with no scheme",
      through("http", { https_proxy: "PROXY", NO_PROXY: ".invalid,0.0.0.0:1" }),
      { proxied: NOT_LOOPBACK },
    ],
    ["a login", through("http", { HTTPS_PROXY: "http://me:p%40ss@PROXY" }, "me:p@ss"), { proxied: NOT_LOOPBACK }],
    ["a proxy that speaks TLS", through("https", { HTTPS_PROXY: "https://PROXY" }), { proxied: NOT_LOOPBACK }],
    [
      "SOCKS, with a login",
      through("socks5", { HTTPS_PROXY: "socks5://me:pass@PROXY" }, "me:pass"),
      { proxied: NOT_LOOPBACK },
    ],
    ["NO_PROXY with a range", through("http", { HTTPS_PROXY: "http://PROXY", NO_PROXY: "a.invalid, 0.0.0.0/24" })],
    ["no_proxy with a port", through("http", { HTTPS_PROXY: "http://PROXY", no_proxy: "0.0.0.0:PORT" })],
    ["loopback, which is exempt", through("http", { HTTPS_PROXY: "http://PROXY" }, undefined, "localhost")],
    ["HTTP_PROXY and ALL_PROXY, which are not for HTTPS", through("http", { HTTP_PROXY: "PROXY", ALL_PROXY: "PROXY" })],
    [
      "HTTP_PROXY, for plain HTTP",
      async ({ serve, proxy }) => ({
        cluster: { server: `http://${NOT_LOOPBACK}:${await serve({ protocol: "plain" })}` },
        env: { HTTP_PROXY: `http://me:pass@${await proxy("http", "me:pass")}` },
      }),
      { caller: {}, proxied: NOT_LOOPBACK },
    ],
    [
      "proxy-url, whatever NO_PROXY says",
      through("http", { "proxy-url": "http://PROXY", NO_PROXY: "*" }, undefined, "localhost"),
      { proxied: "localhost" },
    ],
    [
      "proxy-url with SOCKS, which looks the name up",
      through("socks5", { "proxy-url": "socks5://PROXY" }, undefined, "localhost"),
      { proxied: "localhost" },
    ],
    [
      "a wrong login",
      through("http", { HTTPS_PROXY: "http://me:secret@PROXY" }, "me:pass"),
      { fails: /through the proxy http:\/\/127\S+ the proxy answered 407/ },
    ],
  ],

  "the user": [
    ["a certificate", () => ({ user: inline(alice) }), { caller: { certificate: "alice" } }],
    [
      "a certificate with its chain and key in one file, and a token",
      async ({ file, serve }) => {
        await serve({ tls: { ca: root.ca, rejectUnauthorized: true } });
        file("bob.pem", bob.cert + intermediate.ca + bob.key);
        return { user: { "client-certificate": "bob.pem", "client-key": "bob.pem", token: "secret" } };
      },
      { caller: { certificate: "bob", authorization: "Bearer secret" } },
    ],
    [
      "tokenFile before token",
      ({ file }) => ({ user: { token: "old", tokenFile: file("token", "new\n") } }),
      { caller: { authorization: "Bearer new" } },
    ],
    [
      "a password",
      () => ({ user: { username: "me", password: "pä:ss" } }),
      { caller: { authorization: "Basic bWU6cMOkOnNz" } },
    ],
    ...(["h2", "http/1.1"] as const).map((protocol): [string, Arrange, Outcome] => [
      `impersonation over ${protocol}`,
      served(
        { protocol },
        {
          user: {
            ...inline(alice),
            as: "jürgen",
            "as-uid": "7",
            "as-groups": ["a, b", "c"],
            "as-user-extra": { "acme.io/scope": ["read", "write"] },
          },
        },
      ),
      {
        caller: {
          certificate: "alice",
          impersonation: {
            user: ["jürgen"],
            uid: ["7"],
            group: ["a, b", "c"],
            "extra-acme.io%2fscope": ["read", "write"],
          },
        },
      },
    ]),
    [
      "the key of another certificate",
      () => ({ user: inline({ ...alice, key: bob.key }) }),
      { fails: /mismatch; check the user's client-certificate and client-key/ },
    ],
    [
      "a tokenFile that is missing",
      () => ({ user: { tokenFile: "gone" } }),
      { fails: /cannot read the tokenFile: .*\.kube\/gone/ },
    ],
    [
      "a line break in whom to impersonate",
      () => ({ user: { ...inline(alice), as: "a\nb" } }),
      { fails: /the user to impersonate has a line break/ },
    ],
    ["a token that was wrapped", () => ({ user: { token: "secret\nrest" } }), { fails: /the token has a line break/ }],
  ],

  "exec plugins": [
    [
      "arguments and variables, and one run for all requests",
      plugin('echo >>"$HOME/runs"', { args: ["a b"], env: [{ name: "WHO", value: "me" }] }, { token: "$1-$WHO" }),
      { caller: { authorization: "Bearer a b-me" }, afterwards: (scene) => expect(read(scene, "runs")).toBe("\n") },
    ],
    [
      "v1beta1",
      plugin("", { apiVersion: `${V1}beta1`, interactiveMode: undefined, args: null, env: null }),
      { caller: FROM_PLUGIN },
    ],
    [
      "a certificate",
      plugin("", {}, { clientCertificateData: alice.cert, clientKeyData: alice.key }),
      { caller: { certificate: "alice" } },
    ],
    ["beside a token, which wins", plugin("exit 1", {}, {}, { user: { token: "secret" } })],
    [
      "beside a certificate, which wins",
      plugin("exit 1", {}, {}, { user: inline(alice) }),
      { caller: { certificate: "alice" } },
    ],
    ["a login code", plugin("echo Enter the code WXYZ >&2"), { caller: FROM_PLUGIN, shows: "Enter the code WXYZ" }],
    [
      "a password at the terminal",
      plugin(
        'printf "Password: " >&2; read typed; echo "$KUBERNETES_EXEC_INFO" >"$HOME/info"',
        { interactiveMode: "Always" },
        { token: "$typed" },
      ),
      {
        typing: { prompt: "Password: ", line: "typed" },
        caller: { authorization: "Bearer typed" },
        afterwards: (scene) => expect(JSON.parse(read(scene, "info")).spec).toEqual({ interactive: true }),
      },
    ],
    [
      "cluster info",
      plugin('echo "$KUBERNETES_EXEC_INFO" >"$HOME/info"', { provideClusterInfo: true }, undefined, {
        cluster: {
          "tls-server-name": "localhost",
          extensions: [{ name: "client.authentication.k8s.io/exec", extension: { audience: "a", port: 8 } }],
        },
      }),
      {
        caller: FROM_PLUGIN,
        afterwards: (scene) =>
          expect(JSON.parse(read(scene, "info"))).toEqual({
            kind: "ExecCredential",
            apiVersion: V1,
            spec: {
              interactive: false,
              cluster: {
                server: expect.stringMatching(/^https:\/\/127.0.0.1:\d+$/),
                "tls-server-name": "localhost",
                "certificate-authority-data": btoa(root.ca),
                config: { audience: "a", port: 8 },
              },
            },
          }),
      },
    ],
    ["no terminal for one that needs it", plugin("", { interactiveMode: "Always" }), { fails: /needs a terminal/ }],
    [
      "not installed",
      plugin("", { command: "no-such-login", installHint: "Get it from the wiki" }),
      { fails: /no-such-login is not installed/, shows: "Get it from the wiki" },
    ],
    [
      "failing",
      plugin("echo The session is over >&2; exit 3"),
      { fails: /failed with exit code 3/, shows: "The session is over" },
    ],
    ["printing something else", plugin("echo secret; exit"), { fails: /printed no ExecCredential/ }],
  ],

  OIDC: [
    ["a token that is still good", oidc({ "id-token": FRESH_TOKEN, "refresh-token": "spent" }), { caller: RENEWED }],
    ["an expired token", oidc(), { caller: RENEWED, afterwards: savedTokens }],
    ["an issuer that wants the secret in the form", oidc({}, "form"), { caller: RENEWED, afterwards: savedTokens }],
    [
      "no token yet, in a JSON file",
      oidc({ "id-token": undefined }, undefined, { save: (yaml) => JSON.stringify(parse(yaml)) }),
      { caller: RENEWED, afterwards: savedTokens },
    ],
    [
      "a refresh token that is spent",
      oidc({ "refresh-token": "spent" }),
      { fails: /cannot be renewed: .*invalid_grant/ },
    ],
    [
      "an issuer that is not trusted",
      oidc({ "idp-certificate-authority-data": undefined }),
      { fails: /cannot reach the issuer at .*not trusted/ },
    ],
  ],

  "the server's answer": [
    ["429 and 503, with Retry-After", served({ mishaps: [answer(429, LATER), answer(503, LATER)] }), { requests: 4 }],
    ["a refused stream", served({ mishaps: [refuseStream] }), { requests: 3 }],
    ["GOAWAY", served({ mishaps: [undefined, goAway] }), { requests: 3 }],
    ["a connection that is closed", served({ protocol: "http/1.1", mishaps: [hangUp] }), { requests: 3 }],
    [
      "429 without end",
      served({ mishaps: Array(20).fill(answer(429, LATER)) }),
      { requests: 11, fails: /answered 429: not now/ },
    ],
    ["503 without Retry-After", served({ mishaps: [answer(503)] }), { requests: 1, fails: /answered 503: not now/ }],
    [
      "a login page",
      served({ mishaps: [answer(200, { "content-type": "text/html" }, "<html>Sign in</html>")] }),
      { requests: 1, fails: /answered with something that is not JSON: "<html>Sign in/ },
    ],
  ],
};
