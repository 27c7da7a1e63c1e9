import { dump, load } from "js-yaml";
import { expect, test } from "vitest";
import { pin, request, requiring } from "../pinning.ts";

const STICK = "/dev/serial/by-id/usb-ITead_Sonoff-if00-port0";
const NFD = "feature.node.kubernetes.io/usb-ff_10c4_ea60.present";
const podOf = (container, spec = {}) =>
  dump({
    kind: "Pod",
    metadata: { name: "p" },
    spec: { containers: [{ name: "app", image: "a", ...container }], ...spec },
  });
const listed = ({ notes }) => notes.filter((note) => note.startsWith("  - "));

test("all that a workload used for its device is listed, at each run, and none of it is removed", () => {
  const before = podOf(
    {
      securityContext: { privileged: true },
      resources: { limits: { "squat.ai/zigbee": 1 }, requests: { "squat.ai/zigbee": 1 } },
    },
    {
      nodeSelector: { [NFD]: "true" },
      affinity: requiring({ key: "intel.feature.node.kubernetes.io/gpu", operator: "Exists" }),
      volumes: [{ name: "stick", hostPath: { path: STICK } }],
    },
  );
  const pinned = request(before);

  expect(pinned.notes).toEqual([
    "pod/p now requests hwlabel/zigbee in container app",
    "pod/p still has the following. Remove what was only for this device:",
    expect.stringContaining("privileged: true"),
    expect.stringContaining(`the hostPath "${STICK}"`),
    expect.stringContaining('the resource "squat.ai/zigbee"'),
    expect.stringContaining(NFD),
    expect.stringContaining("intel.feature.node.kubernetes.io/gpu"),
  ]);
  const expected = load(before);
  expected.spec.containers[0].resources.limits["hwlabel/zigbee"] = 1;
  expect(load(pinned.text)).toEqual(expected);
  expect(listed(request(pinned.text))).toEqual(listed(pinned));
  expect(listed(pin(before))).toEqual([]);
});

test("what hwlabel does not replace is not listed", () => {
  const text = podOf(
    {
      securityContext: { privileged: false },
      resources: { limits: { cpu: 1, "nvidia.com/gpu": 1, "hwlabel/coral": 1 } },
    },
    {
      nodeSelector: { "feature.node.kubernetes.io/cpu-cpuid.AVX2": "true", zone: "attic" },
      volumes: ["/dev/shm", "/develop", "/srv/dev"].map((path) => ({ name: "v", hostPath: { path } })),
    },
  );
  expect(request(text).notes).toEqual(["pod/p now requests hwlabel/zigbee in container app"]);
});

test("in app-template's values, defaults count, and a volume of another controller does not", () => {
  const main = {
    defaultContainerOptions: { securityContext: { privileged: true } },
    containers: { app: { image: { repository: "a" } } },
  };
  const persistence = {
    stick: { type: "hostPath", hostPath: STICK },
    gpu: { type: "hostPath", hostPath: "/dev/dri", advancedMounts: { other: {} } },
    off: { enabled: false, type: "hostPath", hostPath: "/dev/snd" },
  };
  const values = { defaultPodOptions: { nodeSelector: { [NFD]: "true" } }, controllers: { main }, persistence };
  expect(listed(request(dump(values)))).toEqual(
    ["privileged", STICK, NFD].map((text) => expect.stringContaining(text)),
  );
});
