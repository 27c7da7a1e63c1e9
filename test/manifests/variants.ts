import { readFileSync } from "node:fs";
import { join } from "node:path";

export const NFD_RULES = readFileSync(join(import.meta.dirname, "../fixtures/nfd/rules.yaml"), "utf8");

export const RULES = [
  { name: "meter", match: { usb: "0403:6001", serial: "0200" } },
  { name: "transcode", match: [{ pci: "8086:*", class: "03" }], labels: { "example.com/gpu": "intel" } },
];

export const VARIANTS = {
  defaults: {},
  privileged: { privileged: true, usbSource: "libusb" },
  "every format, with rules": {
    formats: ["hwlabel", "usb-labeler", "nudl", "nfd"],
    rules: RULES,
    exclude: [{ usb: "0627:0001" }],
    pciClasses: ["03", "0880"],
    nfdRules: NFD_RULES,
  },
  "follow and monitoring": {
    follow: { enabled: true, dryRun: true, tolerations: [{ operator: "Exists" }] },
    podMonitor: { enabled: true, labels: { release: "prometheus" } },
    alerts: { enabled: true },
  },
  "the least": { events: false, admissionPolicy: { enabled: false }, priorityClassName: "", tolerations: [] },
  "keys left blank": {
    rules: null,
    exclude: null,
    podLabels: null,
    resources: null,
    admissionPolicy: { extraPrefixes: null },
    podMonitor: { enabled: true, labels: null },
    alerts: { enabled: true, labels: null },
  },
  "a private registry": {
    image: { repository: "registry.example.com/hwlabel", digest: `sha256:${"0".repeat(64)}` },
    imagePullSecrets: [{ name: "registry" }],
    podLabels: { team: "lab" },
    podAnnotations: { "example.com/note": "1" },
    affinity: { nodeAffinity: {} },
    maxUnavailable: 2,
    port: 9100,
  },
};
