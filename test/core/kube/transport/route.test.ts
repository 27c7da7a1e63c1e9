import { expect, test } from "vitest";
import { routeTo } from "../../../../agent/core/kube/transport/route.ts";

// Names, which the table of kubeconfigs cannot try without a name server. The rules are those of Go's httpproxy.
test.each([
  ["example.com", "example.com", "direct"],
  ["example.com", "api.example.com", "direct"],
  ["example.com", "badexample.com", "proxy"],
  [".example.com", "api.example.com", "direct"],
  [".example.com", "example.com", "proxy"],
  ["*.example.com", "api.example.com", "direct"],
  [" other , Example.COM ", "API.example.com", "direct"],
  ["example.com:443", "example.com", "direct"],
  ["example.com:443", "example.com:6443", "proxy"],
  ["*", "example.com", "direct"],
  [",,", "example.com", "proxy"],
  ["10.96.0.0/12", "10.111.0.1", "direct"],
  ["10.96.0.0/12", "10.112.0.1", "proxy"],
  ["10.96.0.0/99", "10.96.0.1", "proxy"],
  ["0.1", "10.96.0.1", "proxy"],
  ["fd00::/8", "[fd12::1]", "direct"],
  ["fd00:0::1", "[fd00::1]:6443", "direct"],
  ["[fd00::1]:6443", "[fd00::1]:6443", "direct"],
  ["", "[::1]", "direct"],
  ["", "127.9.9.9", "direct"],
])("with NO_PROXY=%j, the way to %s is %s", (NO_PROXY, host, way) => {
  const { proxy } = routeTo("it", { server: `https://${host}` }, { HTTPS_PROXY: "proxy.invalid:3128", NO_PROXY });
  expect(proxy?.href).toBe(way === "proxy" ? "http://proxy.invalid:3128/" : undefined);
});

test("a proxy that is no address is refused by its variable's name, without its password", () => {
  const route = () =>
    routeTo("it", { server: "https://api.invalid" }, { HTTPS_PROXY: "ftp://me:secret@proxy.invalid" });
  expect(route).toThrow(/^HTTPS_PROXY is not a proxy's address(?!.*secret)/);
});
