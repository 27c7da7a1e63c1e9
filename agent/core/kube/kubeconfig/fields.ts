import { readFileSync } from "node:fs";
import { unescape as unescapeUrl } from "node:querystring";
import { Failure, messageOf } from "../../text/errors.ts";

/** A map from a kubeconfig or a credential plugin. As in kubectl, a field that is null or empty is unset. */
export type KubeconfigMap = Readonly<Record<string, unknown>>;

export type Env = Readonly<Record<string, string | undefined>>;

export function isKubeconfigMap(value: unknown): value is KubeconfigMap {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function asMap(value: unknown): KubeconfigMap {
  return isKubeconfigMap(value) ? value : {};
}

export function asList(value: unknown): readonly unknown[] {
  return Array.isArray(value) ? value : [];
}

export function asText(value: unknown): string | undefined {
  return typeof value === "object" ? undefined : String(value ?? "") || undefined;
}

/** kubectl reads YAML 1.1, where `yes` and `on` are true. */
export function isOn(value: unknown): boolean {
  return /^(true|y|yes|on)$/i.test(String(value));
}

/** The PEM text in the file that the field `name` names, or in the field `name`-data as base64. */
export function pemOf(fields: KubeconfigMap, name: string): string | undefined {
  const data = asText(fields[`${name}-data`]);
  const file = asText(fields[name]);
  const pem = file ? readNamedFile(name, file) : data && Buffer.from(data, "base64").toString();
  if (pem === undefined || pem.includes("-----BEGIN ")) return pem;
  throw new Error(file ? `the ${name} ${file} is not PEM` : `${name}-data is not PEM in base64`);
}

/** For a header. Over HTTP/2 Node would silently drop one with a line break, and the request would be another user's. */
export function headerValue(what: string, text: string): string {
  if (/\p{Cc}/u.test(text.trim())) throw new Failure(`${what} has a line break or another control character in it`);
  // Node writes a header as Latin-1, and the server reads it as UTF-8.
  return Buffer.from(text.trim()).toString("latin1");
}

export function bearer(token: string): string {
  return `Bearer ${headerValue("the token", token)}`;
}

/** The name and password that are written into a URL. */
export function loginOf({ username, password }: URL): [string, string] {
  return [unescapeUrl(username), unescapeUrl(password)];
}

export function basic(name: string, password: string): string {
  return `Basic ${Buffer.from(`${name}:${password}`).toString("base64")}`;
}

export function readNamedFile(field: string, file: string): string {
  try {
    return readFileSync(file, "utf8");
  } catch (error) {
    throw new Error(`cannot read the ${field}: ${messageOf(error)}`);
  }
}

/** What shows the server who is asking. */
export interface Credential {
  readonly authorization?: string;
  readonly cert?: string;
  readonly key?: string;
  /** In milliseconds since 1970. */
  readonly expires: number;
}
