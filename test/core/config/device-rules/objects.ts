import { readFileSync } from "node:fs";
import { parse } from "yaml";
import { DEVICE_RULES_PATH } from "../../../../agent/core/config/device-rules/object.ts";
import { definitionFile } from "../../../manifests/helm.ts";
import type { ControlPlane } from "../../../support/control-plane/control-plane.ts";
import { waitFor } from "../../../support/wait.ts";

export const READ_RULES = { apiGroups: ["devices.hwlabel"], resources: ["devicerules"], verbs: ["list", "watch"] };
export const DEFINITION_PATH = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/devicerules.devices.hwlabel";

/** `spec` is an object, or YAML. */
export function deviceRule(name: string, spec: string | object, creationTimestamp?: string) {
  return {
    apiVersion: "devices.hwlabel/v1alpha1",
    kind: "DeviceRule",
    metadata: { name, creationTimestamp },
    spec: typeof spec === "string" ? parse(spec) : spec,
  };
}

export async function defineDeviceRules(cluster: Pick<ControlPlane, "request">) {
  const definition = parse(readFileSync(definitionFile, "utf8"));
  await cluster.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition);
  await waitFor("DeviceRules to be served", () => cluster.request("GET", DEVICE_RULES_PATH));
}

export function createRule(cluster: Pick<ControlPlane, "request">, name: string, spec: string | object) {
  return cluster.request("POST", DEVICE_RULES_PATH, deviceRule(name, spec));
}

/** The API server's reason, or undefined if it would store the object. Like kubectl, it asks for strict fields. */
export async function refusalOf(cluster: ControlPlane, object: object): Promise<string | undefined> {
  const { status, body } = await cluster.tryRequest(
    "POST",
    `${DEVICE_RULES_PATH}?dryRun=All&fieldValidation=Strict`,
    object,
  );
  return status < 300 ? undefined : body.message;
}

const match = (fields: string) => deviceRule("a", `match: [${fields}]`);
const entry = (fields: string) => deviceRule("a", `{match: [{port: 1-1}], ${fields}}`);

export const GOOD_OBJECTS = [
  deviceRule(
    "scanner",
    "{match: [{usb: '05e0:1200'}], extend: false, expect: {atLeast: 1, nodes: {site-type: shop}}, offer: {shares: 2}}",
  ),
  match("{usb: ' 0x10C4 : 0XEA60 ', class: Video, interface: 1}, {usb: '*', interface: '0x01'}"),
  match("{pci: '10de:*', class: '030200', not: {driver: vfio-pci}}, {class: video, not: {serial: A1}}"),
  match("{serial: 'Müller “Pro” x', not: {pci: '10de:*', class: '0300'}}"),
  match("{subsystem: drm, name: 'card?', attributes: {status: connected, device/vendor: '0x1002'}}"),
  match("{pci: '1002:*', attributes: {mem_info_vram_total: {atLeast: 16Gi}}}"),
  match("{usb: '*', attributes: {speed: {atLeast: 5000, atMost: '10000.5'}}}"),
  match("{class: ff, subclass: '42', protocol: '0x01', attributes: {speed: '480'}, not: {subclass: '43, 44'}}"),
  deviceRule("npu-amd", "match: [{pci: '1022:17f0'}]"),
  deviceRule("npu-amd", "{extend: true}"),
  entry("expect: {}, offer: {}"),
  entry("offer: {shares: 1000, path: /dev/ttyUSB0, files: [render, usb], with: [kfd]}"),
  deviceRule("zigbee", "{extend: true, match: [{usb: '0001:0002'}]}"),
  deviceRule("ups", "{extend: true, expect: {}}"),
  deviceRule("a".repeat(57), "match: [{port: 1-1}]"),
];

/** The object, and words that the API server's refusal has. */
export const BAD_OBJECTS = [
  [match("{usb: '05e0'}"), "A USB ID as vendor:product"],
  [match("{usb: ['05e0:1200']}"), "must be of type string"],
  [match("{vendor: '05e0'}"), 'unknown field "spec.match[0].vendor"'],
  [match("{}"), "at least 1 properties"],
  [match(""), "at least 1 items"],
  [match("{serial: ' '}"), "spec.match[0].serial"],
  [match("{product: “zigbee”}"), "spec.match[0].product"],
  [match("{usb: '0403:6001', pci: '10de:2204'}"), "a usb match takes only"],
  [match("{pci: '10de:*', serial: x}"), "a pci match takes only"],
  [match("{pci: '10de:*', interface: 1}"), "a pci match takes only"],
  [match("{pci: '10de:*', class: video}"), "class: For USB"],
  [match("{usb: '0403:*', class: '0300'}"), "class: For USB"],
  [match("{class: '0300', subclass: '01'}"), "class: For USB"],
  [match("{class: ff, protocol: '1'}"), "Two hex digits"],
  [match("{pci: '10de:*', subclass: '02'}"), "a pci match takes only"],
  [match("{usb: '0403:*', interface: 256}"), "less than or equal to 255"],
  [match("{name: card0}"), "a match without usb, pci or subsystem takes only"],
  [match("{attributes: {speed: '480'}}"), "spec.match[0].usb: Required value"],
  [match("{subsystem: ../etc}"), "The name of a folder"],
  [match("{pci: '10de:*', not: {serial: x}}"), "spec.match[0].not: Invalid value"],
  [match("{pci: '10de:*', not: {}}"), "at least 1 properties"],
  [match("{port: 1-1, not: {not: {port: 1-2}}}"), 'unknown field "spec.match[0].not.not"'],
  [match("{usb: '*', attributes: {speed: {atleast: 5000}}}"), "atLeast: Required value"],
  [match("{usb: '*', attributes: {speed: {atLeast: fast}}}"), "speed.atLeast"],
  [deviceRule("a", "match: {usb: '05e0:1200'}"), 'unknown field "spec.match.usb"'],
  [deviceRule("a", "{}"), "a rule needs spec.match"],
  [entry("labels: {example.com/a: b}"), 'unknown field "spec.labels"'],
  [entry("extend: true"), "the catalog has no such name to extend"],
  [entry("expect: {atLeast: 0}"), "spec.expect.atLeast"],
  [entry("expect: {nodes: {site type: shop}}"), "a key is not valid"],
  [entry("expect: {nodes: {site: a b}}"), "spec.expect.nodes"],
  [entry("offer: {name: b}"), 'unknown field "spec.offer.name"'],
  [entry("offer: {shares: 1001}"), "less than or equal to 1000"],
  [entry("offer: {path: /etc/passwd}"), "A further path in the container"],
  [entry("offer: {path: /dev/null}"), "spec.offer.path"],
  [entry("offer: {files: [block]}"), 'Unsupported value: "block"'],
  [entry("offer: {files: [usb, input]}"), 'Unsupported value: "input"'],
  [entry("offer: {with: [a.b]}"), "spec.offer.with[0]"],
  [deviceRule("zigbee", "match: [{port: 1-1}]"), "the catalog has this name"],
  [deviceRule("my.stick", "match: [{port: 1-1}]"), "with no dot"],
  [deviceRule("a".repeat(58), "match: [{port: 1-1}]"), "up to 57"],
  [deviceRule("a".repeat(56), "{match: [{port: 1-1}], expect: {}}"), "room for a name of 55"],
] as const;

/** The definition cannot express these checks, so the chart's admission policy makes them. */
export const BAD_ATTRIBUTES = [
  [match("{subsystem: drm, attributes: {../x: z}}"), "a file below the device's folder"],
  [match("{usb: '*', not: {attributes: {/etc/x: z}}}"), "a file below the device's folder"],
  [match("{subsystem: drm, attributes: {status: “connected”}}"), "straight quotes"],
  [match("{subsystem: drm, attributes: {status: []}}"), "straight quotes"],
  [match("{usb: '*', attributes: {speed: {atLeast: 5k, atMost: 480}}}"), "atLeast is above its atMost"],
] as const;
