import { createServer } from "node:https";
import { text } from "node:stream/consumers";
import type { Certificate } from "../../../support/control-plane/certificates.ts";
import { listen } from "./listen.ts";

const idToken = (exp: number) =>
  [{ alg: "RS256" }, { exp }, "signature"]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".");

export const EXPIRED_TOKEN = idToken(1_000_000_000);
export const FRESH_TOKEN = idToken(4_000_000_000);

/** An OpenID issuer for the client `cli` with the secret `s3/cret`. It takes the refresh token `first`, and only once. */
export async function startIssuer(certificate: Certificate, wantsSecretIn: "header" | "form" = "header") {
  let used = false;
  const server = createServer(certificate, async (request, response) => {
    const reply = (status: number, body: object) =>
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
    if (request.url === "/dex/.well-known/openid-configuration") return reply(200, { token_endpoint: `${url}/token` });
    const form = new URLSearchParams(await text(request));
    const known = {
      header: request.headers.authorization === `Basic ${btoa("cli:s3%2Fcret")}`,
      form: form.get("client_id") === "cli" && form.get("client_secret") === "s3/cret",
    };
    if (!known[wantsSecretIn]) return reply(401, { error: "invalid_client" });
    if (used || form.get("refresh_token") !== "first") return reply(400, { error: "invalid_grant" });
    used = true;
    return reply(200, { access_token: "unused", token_type: "bearer", id_token: FRESH_TOKEN, refresh_token: "second" });
  });
  const url: string = `https://127.0.0.1:${await listen(server)}/dex`;
  return url;
}
