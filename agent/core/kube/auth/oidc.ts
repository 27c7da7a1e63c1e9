import { OpenIDConnectAuth } from "@kubernetes/client-node/dist/oidc_auth.js";
import { messageOf } from "../../text/errors.ts";
import { quoted } from "../../text/printable.ts";
import type { ClusterAccess } from "../kubeconfig/cluster-access.ts";
import type { Credential } from "../kubeconfig/fields.ts";
import { asMap, asText, basic, bearer, type Env, type KubeconfigMap } from "../kubeconfig/fields.ts";
import { checkSavable, readProviderConfig, saveProviderConfig } from "../kubeconfig/file.ts";
import { routeTo } from "../transport/route.ts";
import { readAll, Transport } from "../transport/transport.ts";

// For a server whose clock is ahead.
const EARLY_MS = 10_000;
const REQUEST_MS = 30_000;

/**
 * The token of the `oidc` auth-provider, renewed if it has expired. client-node's renewal throws before it asks, and
 * knows neither the issuer's CA nor the client's secret.
 */
export async function oidcToken({ userEntry, env }: ClusterAccess, signal: AbortSignal): Promise<Credential> {
  if (!userEntry) throw new Error("the oidc auth-provider needs a kubeconfig");
  const { file, name } = userEntry;
  const config = readProviderConfig(file, name);
  const saved = credentialOf(asText(config["id-token"]) ?? "");
  if (Date.now() < saved.expires) return saved;
  try {
    // An issuer may accept a refresh token only once, so kubectl is locked out unless the next one is saved.
    checkSavable(file, name);
    const tokens = await renew(config, env, AbortSignal.any([signal, AbortSignal.timeout(REQUEST_MS)]));
    saveProviderConfig(file, name, tokens);
    return credentialOf(tokens["id-token"]);
  } catch (error) {
    throw new Error(`the OIDC token has expired, and cannot be renewed: ${messageOf(error)}`);
  }
}

function credentialOf(token: string): Credential {
  try {
    return {
      authorization: bearer(token),
      expires: OpenIDConnectAuth.expirationFromToken(token) * 1000 - EARLY_MS,
    };
  } catch {
    throw new Error("the id-token is not a JSON Web Token");
  }
}

async function renew(
  config: KubeconfigMap,
  env: Env,
  signal: AbortSignal,
): Promise<{ "id-token": string; "refresh-token": string }> {
  const required = (field: string): string => {
    const value = asText(config[field]);
    if (value) return value;
    throw new Error(`the auth-provider has no ${field}; log in again`);
  };
  const issuer = required("idp-issuer-url");
  const id = required("client-id");
  const refreshToken = required("refresh-token");
  const secret = asText(config["client-secret"]);
  const ask = (url: string, form?: Form): Promise<KubeconfigMap> => askIssuer(url, form, config, env, signal);

  const { token_endpoint } = await ask(`${issuer.replace(/\/$/, "")}/.well-known/openid-configuration`);
  const endpoint = asText(token_endpoint);
  if (!endpoint) throw new Error(`${issuer} names no token_endpoint`);
  const grant = { grant_type: "refresh_token", refresh_token: refreshToken };
  const authorization = basic(encodeURIComponent(id), encodeURIComponent(secret ?? ""));
  // Issuers differ in where they want the client's name, so kubectl too tries the header and then the form.
  const inForm = { ...grant, client_id: id, ...(secret && { client_secret: secret }) };
  const tokens = await ask(endpoint, { fields: grant, authorization }).catch((first: unknown) =>
    ask(endpoint, { fields: inForm }).catch((second: unknown) => {
      throw messageOf(second).includes("invalid_client") ? first : second;
    }),
  );
  const idToken = asText(tokens.id_token);
  if (!idToken) throw new Error(`${issuer} gave no id_token; log in again, with the scope openid`);
  return { "id-token": idToken, "refresh-token": asText(tokens.refresh_token) ?? refreshToken };
}

interface Form {
  readonly fields: Record<string, string>;
  readonly authorization?: string;
}

async function askIssuer(
  address: string,
  form: Form | undefined,
  config: KubeconfigMap,
  env: Env,
  signal: AbortSignal,
): Promise<KubeconfigMap> {
  const url = new URL(address);
  const issuer = {
    server: url.origin,
    "certificate-authority": config["idp-certificate-authority"],
    "certificate-authority-data": config["idp-certificate-authority-data"],
  };
  const transport = new Transport(routeTo("the issuer", issuer, env), REQUEST_MS);
  const request = {
    method: form ? "POST" : "GET",
    path: url.pathname + url.search,
    headers: { accept: "application/json", ...(form && { "content-type": "application/x-www-form-urlencoded" }) },
    body: form && String(new URLSearchParams(form.fields)),
  };
  try {
    const reply = await transport.send(request, { authorization: form?.authorization }, signal);
    const body = await readAll(reply);
    if (reply.status === 200 && body.trimStart().startsWith("{")) return asMap(JSON.parse(body));
    throw new Error(`${address} answered ${reply.status}: ${reply.status === 200 ? "not JSON" : quoted(body.trim())}`);
  } finally {
    transport.close();
  }
}
