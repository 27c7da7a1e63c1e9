import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { connect, isIP, type Socket } from "node:net";
import { delimiter, join } from "node:path";
import tls, {
  type ConnectionOptions,
  checkServerIdentity,
  connect as connectTls,
  type PeerCertificate,
} from "node:tls";
import { codeOf, Failure, messageOf } from "../../text/errors.ts";
import { asText, type Env, isOn, pemOf } from "../kubeconfig/fields.ts";
import { addressOf, type Route } from "./route.ts";

export type ClientCertificate = Pick<ConnectionOptions, "cert" | "key">;

/** A socket on which to speak HTTP to the server, or for plain HTTP to its proxy. `signal` ends it at any time. */
export async function dial(route: Route, { cert, key }: ClientCertificate, signal: AbortSignal): Promise<Socket> {
  const { server, proxy, cluster } = route;
  const options = server.protocol === "https:" ? { ...trustOf(route), cert, key } : undefined;
  let socket = await open(proxy ?? server, signal);
  if (proxy?.protocol === "https:") {
    const ca = [...systemAuthorities(route.env), pemOf(cluster, "certificate-authority")].filter(
      (pem) => pem !== undefined,
    );
    socket = await secure(socket, addressOf(proxy).host, { ...trustOf(route), ca }, signal);
  }
  if (proxy && !forwards(route)) await (await import("./tunnel.ts")).openTunnel(socket, proxy, server);
  if (!options) return socket;
  const name = asText(cluster["tls-server-name"]) ?? addressOf(server).host;
  return secure(socket, name, { ...options, ALPNProtocols: ["h2", "http/1.1"] }, signal);
}

/** Whether requests go to the proxy itself, and not through a tunnel. */
export function forwards({ server, proxy }: Route): boolean {
  return server.protocol === "http:" && !!proxy?.protocol.startsWith("http");
}

async function open(url: URL, signal: AbortSignal): Promise<Socket> {
  const socket = connect({ ...addressOf(url), noDelay: true });
  await once(endedBy(signal, socket), "connect");
  return socket;
}

async function secure(plain: Socket, name: string, options: ConnectionOptions, signal: AbortSignal): Promise<Socket> {
  const socket = connectTls({
    ...options,
    socket: plain,
    servername: isIP(name) ? undefined : name,
    checkServerIdentity: (_host, certificate) => mismatchOf(name, certificate),
  });
  await once(endedBy(signal, socket), "secureConnect");
  return socket;
}

function endedBy(signal: AbortSignal, socket: Socket): Socket {
  if (signal.aborted) socket.destroy(signal.reason);
  // A reply is handled inside the socket's own read. Node crashes if it is destroyed and collected before that returns.
  signal.addEventListener("abort", () => setImmediate(() => socket.destroy(signal.reason)));
  // Whoever is using the socket hears of an error too.
  return socket.on("error", () => {});
}

function trustOf({ cluster, env }: Route): ConnectionOptions {
  if (isOn(cluster["insecure-skip-tls-verify"])) return { rejectUnauthorized: false };
  const ca = pemOf(cluster, "certificate-authority") ?? systemAuthorities(env);
  // Go trusts whatever it is given, and OpenSSL by default only a chain that ends in a root.
  return { ca, rejectUnauthorized: true, allowPartialTrustChain: true };
}

/** Some releases of Node 22, 24 and 26 match no IPv6 address (nodejs/node#64144), so OpenSSL checks addresses. */
function mismatchOf(name: string, certificate: PeerCertificate): Error | undefined {
  const matches = isIP(name)
    ? new X509Certificate(certificate.raw).checkIP(name)
    : !checkServerIdentity(name, certificate);
  if (matches) return undefined;
  const message = `its certificate is for ${certificate.subjectaltname ?? "no name"}, and not for ${name}`;
  return Object.assign(new Error(message), { code: "ERR_TLS_CERT_ALTNAME_INVALID" });
}

/** The connection failed or broke. */
export class ConnectionFailure extends Failure {
  constructor(route: Route, cause: unknown) {
    const code = codeOf(cause) ?? "";
    // OpenSSL's messages are a line of its source, with the reason in it.
    const reason = /^ERR_(SSL|OSSL)/.test(code) ? `TLS failed: ${Object(cause).reason ?? code}` : messageOf(cause);
    const remedy = REMEDIES.find(([codes]) => codes.test(code))?.[1];
    super(`cannot reach ${route.name}: ${reason}${remedy ? `; ${remedy}` : ""}`, { cause });
  }
}

const REMEDIES: readonly [RegExp, string][] = [
  [/ALTNAME/, "use one of those as the server, or as tls-server-name"],
  [/^CERT_(HAS_EXPIRED|NOT_YET_VALID)/, "check this machine's clock, and the server's certificate"],
  [/^ERR_OSSL|_ALERT_.*(CERTIFICATE|UNKNOWN_CA)/, "check the user's client-certificate and client-key"],
  [/SELF_SIGNED|^UNABLE_TO_|^CERT_/, "its certificate is not trusted, so check the cluster's certificate-authority"],
  [/^ERR_SSL/, "check that the address is one that speaks HTTPS"],
  [/^E[A-Z]+$|^EAI_/, "check the address and the network"],
];

// Where Linux distributions keep their bundle, and their single certificates.
const BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];
const FOLDERS = ["/etc/ssl/certs", "/etc/pki/tls/certs"];

const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

/** What kubectl trusts when a kubeconfig names no CA, and what Node does. Node 20 cannot read the system's store itself. */
function systemAuthorities(env: Env): string[] {
  const folders = env.SSL_CERT_DIR ? env.SSL_CERT_DIR.split(delimiter) : FOLDERS;
  const files = [
    ...(env.SSL_CERT_FILE ? [env.SSL_CERT_FILE] : BUNDLES),
    ...folders.flatMap((folder) => orNothing(() => readdirSync(folder).map((name) => join(folder, name)))),
    ...(env.NODE_EXTRA_CA_CERTS ? [env.NODE_EXTRA_CA_CERTS] : []),
  ];
  const inFiles = files.flatMap((file) => orNothing(() => readFileSync(file, "utf8").match(CERTIFICATE) ?? []));
  // The keychain of macOS, and the store of Windows.
  const { getCACertificates } = tls as { getCACertificates?: (store: "system") => string[] };
  return [...new Set([...inFiles, ...(getCACertificates?.("system") ?? []), ...tls.rootCertificates])];
}

function orNothing(read: () => string[]): string[] {
  try {
    return read();
  } catch {
    return [];
  }
}
