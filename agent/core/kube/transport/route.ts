import { BlockList, isIP } from "node:net";
import { UsageError } from "../../text/errors.ts";
import { asText, basic, type Env, type KubeconfigMap, loginOf } from "../kubeconfig/fields.ts";

/** The way to a server. */
export interface Route {
  /** For messages, such as "the API server at https://host:6443". */
  readonly name: string;
  readonly server: URL;
  readonly proxy: URL | undefined;
  /** The kubeconfig's fields, which say whom to trust. */
  readonly cluster: KubeconfigMap;
  readonly env: Env;
}

const PORTS = new Map([
  ["http:", 80],
  ["https:", 443],
]);
const SOCKS_PORT = 1080;

export function routeTo(what: string, cluster: KubeconfigMap & { readonly server: string }, env: Env): Route {
  const server = new URL(cluster.server);
  const written = asText(cluster["proxy-url"]);
  const proxy = written ? proxyUrl(written, "the kubeconfig's proxy-url") : proxyFromEnv(server, env);
  const through = proxy ? ` through the proxy ${proxy.protocol}//${proxy.host}` : "";
  return { name: `${what} at ${cluster.server}${through}`, server, proxy, cluster, env };
}

export function addressOf(url: URL): { readonly host: string; readonly port: number } {
  return { host: unbracketed(url.hostname), port: Number(url.port) || (PORTS.get(url.protocol) ?? SOCKS_PORT) };
}

export function proxyHeaders(proxy: URL): Record<string, string> {
  if (!proxy.username) return {};
  return { "proxy-authorization": basic(...loginOf(proxy)) };
}

/** By Go's rules, which unlike those of Node's libraries know address ranges, and never send loopback to a proxy. */
function proxyFromEnv(server: URL, env: Env): URL | undefined {
  const variable = server.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const proxy = env[variable] || env[variable.toLowerCase()];
  if (!proxy) return undefined;
  const { host, port } = addressOf(server);
  const exceptions = `127.0.0.0/8,::1,${env.NO_PROXY || env.no_proxy || ""}`.toLowerCase().split(",");
  if (host === "localhost" || exceptions.some((entry) => covers(entry.trim(), host, port))) return undefined;
  return proxyUrl(proxy.includes("://") ? proxy : `http://${proxy}`, variable);
}

/** Whether an entry of NO_PROXY names this host: `*`, a range, or an address or a domain with any port or one. */
function covers(entry: string, host: string, port: number): boolean {
  if (entry === "*") return true;
  const [, range, bits] = /^(.+)\/(\d+)$/.exec(entry) ?? [];
  if (range) return inRange(host, range, Number(bits));
  const [, name = entry, onlyPort] = isIP(entry) ? [] : (/^(.+):(\d+)$/.exec(entry) ?? []);
  if (name === "" || (onlyPort && Number(onlyPort) !== port)) return false;
  if (isIP(host)) return inRange(host, unbracketed(name));
  return /^\*?\./.test(name) ? host.endsWith(name.replace("*", "")) : `.${host}`.endsWith(`.${name}`);
}

function inRange(host: string, first: string, bits?: number): boolean {
  const family = isIP(host) === 6 ? "ipv6" : "ipv4";
  const allBits = family === "ipv6" ? 128 : 32;
  if (!isIP(host) || isIP(first) !== isIP(host) || (bits ?? allBits) > allBits) return false;
  const range = new BlockList();
  range.addSubnet(first, bits ?? allBits, family);
  return range.check(host, family);
}

/** The message leaves out the value, which may hold a password. */
function proxyUrl(text: string, source: string): URL {
  if (/^(https?|socks(4a?|5h?)?):\/\/./i.test(text) && URL.canParse(text)) return new URL(text);
  throw new UsageError(`${source} is not a proxy's address: expected http://, https:// or socks5://, and a host`);
}

function unbracketed(host: string): string {
  return host.replace(/^\[|\]$/g, "");
}
