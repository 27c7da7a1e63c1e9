import { FILE_KINDS, SENSITIVE_KINDS } from "../../devices/file-kinds.ts";
import { RULE_NAME, RULE_NAME_FORM } from "../../rules/rule.ts";
import { EXPECTATIONS, MAX_EXPECTED_NAME } from "../expect.ts";
import { catalogNames } from "../names.ts";
import { OFFERS } from "../offer.ts";
import type { JsonSchema } from "../schema.ts";
import { DEVICE_RULE, MAX_ALTERNATIVES } from "./object.ts";
import { CEL_RULES, type SchemaNode, structural, structuralMatch } from "./structural.ts";

const WILDCARDS = "with * and ? as wildcards";

/** For `kubectl explain` and the API server's messages. A field that is not here keeps its schema's description. */
const DESCRIPTIONS: Readonly<Record<string, string>> = {
  usb: 'A USB ID as vendor:product in hex, such as "10c4:ea60". Either half may be *.',
  pci: 'A PCI ID as vendor:product in hex, such as "10de:2204". Either half may be *.',
  class: 'For USB, two hex digits such as "0e", or a name such as video. For PCI, 2, 4 or 6 hex digits such as "0300".',
  subsystem: "The name of a folder in /sys/class or /sys/bus, such as drm.",
  name: `The kernel's name of a device of that subsystem, ${WILDCARDS}.`,
  manufacturer: `A USB device's manufacturer string, ${WILDCARDS}.`,
  product: `A USB device's product string, ${WILDCARDS}.`,
  serial: `A USB device's serial number, ${WILDCARDS}.`,
  port: `A USB port such as 1-1.2, or a PCI address, ${WILDCARDS}.`,
  driver: `A driver that is bound to the device, ${WILDCARDS}.`,
  interface: "The number of one interface of a USB device, from 0 to 255. An offer gives only that interface's files.",
  not: "A match that the device must not meet.",
  path: "A further path in the container, below /dev, such as /dev/ttyUSB0.",
};

/** The CustomResourceDefinition, made from the schemas that read the config file. */
export function deviceRuleDefinition(): JsonSchema {
  const { group, version, kind, plural } = DEVICE_RULE;
  const column = (name: string, type: string, jsonPath: string): JsonSchema => ({ name, type, jsonPath });
  const additionalPrinterColumns = [
    column("Match", "string", ".spec.match"),
    column("Extend", "boolean", ".spec.extend"),
    column("Expect", "integer", ".spec.expect.atLeast"),
    column("Shares", "integer", ".spec.offer.shares"),
    column("Age", "date", ".metadata.creationTimestamp"),
  ];
  const schema = { openAPIV3Schema: objectSchema() };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: {
      name: `${plural}.${group}`,
      // Deleting a definition deletes every object of its kind.
      annotations: { "helm.sh/resource-policy": "keep", "argocd.argoproj.io/sync-options": "Delete=false,Prune=false" },
    },
    spec: {
      group,
      scope: "Cluster",
      names: { kind, plural, singular: kind.toLowerCase() },
      versions: [{ name: version, served: true, storage: true, additionalPrinterColumns, schema }],
    },
  };
}

function objectSchema(): SchemaNode {
  const extend = "(has(self.spec.extend) && self.spec.extend)";
  const inCatalog = `self.metadata.name in ${JSON.stringify(catalogNames().sort())}`;
  const rule = (test: string, message: string): JsonSchema => ({ rule: test, message });
  return {
    description: "Gives its name to the devices that it matches. A Node that has one gets the label hwlabel/NAME.",
    type: "object",
    required: ["spec"],
    properties: {
      apiVersion: { type: "string" },
      kind: { type: "string" },
      metadata: { type: "object" },
      spec: specSchema(),
    },
    [CEL_RULES]: [
      rule(`self.metadata.name.matches(${JSON.stringify(RULE_NAME.source)})`, `expected ${RULE_NAME_FORM}`),
      rule(`${extend} || !(${inCatalog})`, "the catalog has this name; set spec.extend: true, or choose another name"),
      rule(`!${extend} || ${inCatalog}`, "the catalog has no such name to extend; leave out spec.extend"),
      rule(`${extend} || has(self.spec.match)`, 'a rule needs spec.match, such as [{usb: "10c4:ea60"}]'),
      rule(
        `!has(self.spec.expect) || size(self.metadata.name) <= ${MAX_EXPECTED_NAME}`,
        `the label NAME.missing has room for a name of ${MAX_EXPECTED_NAME} characters; shorten the name`,
      ),
    ],
  };
}

export function specSchema(): SchemaNode {
  const [expect, offer] = [entryFields(EXPECTATIONS.schema), entryFields(OFFERS.schema)];
  const kinds = FILE_KINDS.filter((kind) => !SENSITIVE_KINDS.includes(kind));
  return {
    description: "Which devices have the name, and whether they are expected on Nodes or offered to pods.",
    type: "object",
    properties: {
      match: {
        description: "Alternatives. A device matches if it meets every field of any one of them.",
        ...{ type: "array", minItems: 1, maxItems: MAX_ALTERNATIVES },
        items: structuralMatch(DESCRIPTIONS),
      },
      extend: { description: "Adds to the catalog's entry of this name. A catalog name needs it.", type: "boolean" },
      expect: {
        description: "Nodes that lack the device get the label hwlabel/NAME.missing.",
        type: "object",
        properties: { ...expect, atLeast: { ...expect.atLeast, default: 1 } },
      },
      offer: {
        description: "Lets pods ask for the devices, if hwlabel runs with deviceRules: offers. {} gives the defaults.",
        type: "object",
        properties: {
          ...offer,
          shares: { ...offer.shares, default: 1 },
          files: { ...offer.files, items: { type: "string", enum: kinds } },
        },
      },
    },
  };
}

/** The fields of an entry of the config's `offer` or `expect`, less the name, which is the object's. */
function entryFields(list: SchemaNode): Record<string, SchemaNode> {
  const fields = Object.entries(list.else?.then?.properties ?? {}).filter(([name]) => name !== "name");
  return Object.fromEntries(fields.map(([name, field]) => [name, structural(field, true, DESCRIPTIONS[name])]));
}
