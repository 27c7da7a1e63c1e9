import { readdirSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import tls from "node:tls";
import type { Env } from "../kubeconfig/fields.ts";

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
export function systemAuthorities(env: Env): string[] {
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
