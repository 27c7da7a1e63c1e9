import { expect, test } from "vitest";
import { cdiSupport } from "../../../agent/plugin/dra/slices.ts";

test.each([
  ["containerd://1.6.20~ds1", ["refusal"]],
  ["containerd://1.7.24~ds1", ["warning"]],
  ["containerd://2.1.4-k3s1", []],
  ["cri-o://1.22.5", ["refusal"]],
  ["cri-o://1.34.0", []],
  ["docker://28.0.1", ["warning"]],
  [undefined, ["warning"]],
])("the runtime %s gets %j", (runtime, verdict) => {
  expect(Object.keys(cdiSupport(runtime))).toEqual(verdict);
});
