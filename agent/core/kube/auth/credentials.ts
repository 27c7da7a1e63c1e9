import type { OutgoingHttpHeaders } from "node:http";
import { Failure, messageOf } from "../../text/errors.ts";
import type { ClusterAccess } from "../kubeconfig/cluster-access.ts";
import type { Credential } from "../kubeconfig/fields.ts";
import {
  asList,
  asMap,
  asText,
  basic,
  bearer,
  headerValue,
  isKubeconfigMap,
  type KubeconfigMap,
  pemOf,
  readNamedFile,
} from "../kubeconfig/fields.ts";

// Files are read again this often, since the kubelet rotates a pod's token.
const REREAD_MS = 60_000;

/** The user's credential, fetched once for all who wait, and kept until it expires or the server refuses it. */
export class Credentials {
  #current: Credential | undefined;
  #fetching: Promise<Credential> | undefined;

  constructor(
    private readonly access: ClusterAccess,
    private readonly closed: AbortSignal,
  ) {}

  async get(): Promise<Credential> {
    if (this.#current && Date.now() < this.#current.expires) return this.#current;
    this.#fetching ??= fetchCredential(this.access, this.closed).finally(() => {
      this.#fetching = undefined;
    });
    try {
      this.#current = await this.#fetching;
      return this.#current;
    } catch (error) {
      throw new Failure(`cannot get credentials for ${this.access.cluster.server}: ${messageOf(error).trim()}`);
    }
  }

  noteRefused(credential: Credential): void {
    if (this.#current === credential) this.#current = undefined;
  }
}

/** In kubectl's order: what the kubeconfig holds itself comes before what a plugin or a provider would give. */
async function fetchCredential(access: ClusterAccess, signal: AbortSignal): Promise<Credential> {
  const { cluster, user, login } = access;
  const inUrl = login && basic(...login);
  // As with kubectl, the user's secrets are never sent over plain HTTP.
  if (new URL(cluster.server).protocol === "http:") return { authorization: inUrl, expires: Number.POSITIVE_INFINITY };
  const cert = pemOf(user, "client-certificate");
  const key = pemOf(user, "client-key");
  if (cert && !key) throw new Error("the user has a client-certificate but no client-key");
  const written = { authorization: inUrl ?? authorizationOf(user), cert, key, expires: Date.now() + REREAD_MS };
  if (written.authorization) return written;
  if (isKubeconfigMap(user.exec) && !cert) {
    const { runExecPlugin } = await import("./exec-plugin.ts");
    return runExecPlugin(access, signal);
  }
  const provider = user["auth-provider"];
  if (!isKubeconfigMap(provider)) return written;
  if (provider.name === "oidc") {
    const { oidcToken } = await import("./oidc.ts");
    return { ...written, ...(await oidcToken(access, signal)) };
  }
  const { providerAuthorization } = await import("./legacy-providers.ts");
  return { ...written, authorization: await providerAuthorization(access) };
}

function authorizationOf(user: KubeconfigMap): string | undefined {
  const token = tokenOf(user)?.trim();
  if (token) return bearer(token);
  const name = asText(user.username);
  return name && basic(name, asText(user.password) ?? "");
}

function tokenOf(user: KubeconfigMap): string | undefined {
  const token = asText(user.token);
  const file = asText(user.tokenFile) ?? asText(user["token-file"]);
  try {
    return file ? readNamedFile("tokenFile", file) : token;
  } catch (error) {
    if (token) return token;
    throw error;
  }
}

/** The headers for `as`, `as-uid`, `as-groups` and `as-user-extra`. */
export function impersonationOf(user: KubeconfigMap): OutgoingHttpHeaders {
  const extras = Object.entries(asMap(user["as-user-extra"]));
  const fields: [string, readonly unknown[]][] = [
    ["user", [user.as]],
    ["uid", [user["as-uid"]]],
    ["group", asList(user["as-groups"])],
    ...extras.map(([key, values]): [string, readonly unknown[]] => [`extra-${headerName(key)}`, asList(values)]),
  ];
  const headers: OutgoingHttpHeaders = {};
  for (const [name, values] of fields) {
    const texts = values
      .map(asText)
      .filter((text) => text !== undefined)
      .map((text) => headerValue(`the ${name} to impersonate`, text));
    if (texts.length > 0) headers[`impersonate-${name}`] = texts;
  }
  return headers;
}

function headerName(key: string): string {
  return encodeURIComponent(key).replaceAll("(", "%28").replaceAll(")", "%29");
}
