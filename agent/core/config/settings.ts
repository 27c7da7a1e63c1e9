import { ANNOTATION_MODES } from "../inventory/annotation.ts";
import { FORMAT_NAMES } from "../labels/formats.ts";
import { DNS_NAME } from "../labels/syntax.ts";
import {
  anyText,
  BOOLEAN,
  choice,
  converted,
  type JsonSchema,
  patternOf,
  type ResultOf,
  type Schema,
  withSchema,
  word,
  wordsOf,
} from "./schema.ts";
import { parsed, truth, type Value } from "./value.ts";
import { CLASS_DIGITS, checkSchedule, SCHEDULE } from "./words.ts";

export interface ListenAddress {
  readonly host: string | undefined;
  readonly port: number;
}

/** A flag, an HWLABEL_* variable, a field of the config file and a value of the chart all come from one of these. */
export interface Setting {
  readonly form: Schema<unknown>;
  /** As `--help` shows it after the flag. A switch has none. */
  readonly argument?: string;
  readonly help: string;
  /** The default, written as a user would write it. */
  readonly fallback?: string;
  /** Read where the HWLABEL_* variable is unset. */
  readonly otherVariable?: string;
  /** In the file, it is relative to the file. */
  readonly isPath?: boolean;
  /** A further check that is slow to load, and so is skipped for the default. */
  readonly check?: (value: Value) => Promise<void>;
  /** The schema of the chart's value where it is not the form's; false where the pod fixes the setting. */
  readonly inChart?: JsonSchema | false;
}

const PATH = anyText("a path");

const PREFIX = withSchema(
  word("a lower-case DNS name such as devices.example.com", patternOf(DNS_NAME), {
    tidy: (text) => text.replace(/\/$/, ""),
    maxLength: 253,
  }),
  { pattern: `^${patternOf(DNS_NAME)}/?$` },
);

const UNIT_MS: Readonly<Record<string, number>> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };
const TIME_SPAN = "(\\d{1,9}(?:\\.\\d+)?) *(ms|s|m|h) *";

const DURATION = converted(
  withSchema(
    word("a duration such as 500ms, 15s, 2m or 1h", `0|(?:${TIME_SPAN})+`, {
      tidy: (text) => text.replaceAll(" ", ""),
    }),
    { type: ["string", "integer"], minimum: 0, maximum: 0 },
  ),
  (text) =>
    [...text.matchAll(new RegExp(TIME_SPAN, "g"))].reduce(
      (sum, [, amount, unit = ""]) => sum + Number(amount) * (UNIT_MS[unit] ?? 0),
      0,
    ),
);

export const duration = DURATION.read;

const HOST_AND_PORT = /^(?:\[([0-9a-fA-F:.]+)\]|([\w.-]*)):(\d{1,5})$/;
const ADDRESS: Schema<ListenAddress> = {
  read: (value) =>
    parsed(value, "HOST:PORT such as 127.0.0.1:8080, or :8080", (text) => {
      const found = HOST_AND_PORT.exec(text);
      const port = Number(found?.[3]);
      return found && port <= 65535 ? { host: found[1] || found[2] || undefined, port } : undefined;
    }),
  schema: { type: "string", pattern: HOST_AND_PORT.source },
};

/** Tools that read YAML 1.1, as Helm does, hand on an unquoted `off` as false. */
function choiceWithOff<const Mode extends string>(modes: readonly Mode[]): Schema<Mode | "off"> {
  return {
    read: (value) => (truth(String(value.content)) === false ? "off" : choice(modes).read(value)),
    schema: { enum: [...modes, false] },
  };
}

const PCI_CLASSES = wordsOf(CLASS_DIGITS);

/** Settings of every command that scans. */
export const SCAN_SETTINGS = {
  sysfsRoot: {
    form: PATH,
    argument: "dir",
    help: "where sysfs is mounted",
    fallback: "/sys",
    isPath: true,
    inChart: false,
  },
  prefix: { form: PREFIX, argument: "prefix", help: "prefix of the label keys", fallback: "hwlabel" },
  serials: { form: BOOLEAN, help: "also label each USB serial number", fallback: "false" },
  catalog: { form: BOOLEAN, help: "give the built-in device names", fallback: "true" },
  usbSource: {
    form: choice(["sysfs", "libusb"]),
    argument: "source",
    help: "sysfs or libusb (default: sysfs on Linux)",
  },
  pciClasses: {
    form: PCI_CLASSES,
    argument: "list",
    help: "the PCI classes that get ID labels",
    fallback: "02,03,0108,0400,0480,0b40,12",
    inChart: { if: { const: "" }, else: PCI_CLASSES.schema },
  },
  formats: {
    form: wordsOf(choice(FORMAT_NAMES)),
    argument: "list",
    help: `label formats, of ${FORMAT_NAMES.join(", ")}`,
    fallback: "hwlabel",
  },
  nudlPrefix: { form: PREFIX, argument: "prefix", help: "prefix of the nudl format", fallback: "nudl.devic.es" },
  nfdRules: {
    form: PATH,
    argument: "path",
    help: "a file or folder of NodeFeatureRules",
    isPath: true,
    inChart: {
      description: "NodeFeatureRules: a file's text, or a list of objects.",
      type: ["string", "array", "null"],
      items: { type: "object", required: ["kind", "spec"] },
    },
  },
} as const satisfies Record<string, Setting>;

/** Settings of the commands that keep running on a node. */
export const RUN_SETTINGS = {
  nodeName: {
    form: word("the name of a Node", patternOf(DNS_NAME), { tidy: (text) => text.toLowerCase(), maxLength: 253 }),
    argument: "name",
    help: "this machine's Node (default: NODE_NAME, else the host name)",
    otherVariable: "NODE_NAME",
    inChart: false,
  },
  removalGrace: { form: DURATION, argument: "time", help: "how long a label outlives its device", fallback: "15s" },
  bootGrace: {
    form: DURATION,
    argument: "time",
    help: "remove nothing this long after the host boots",
    fallback: "2m",
  },
  pollSchedule: {
    form: SCHEDULE,
    argument: "cron",
    help: "when to look for changes that no event announced",
    fallback: "*/5 * * * * *",
    check: checkSchedule,
  },
  deviceAnnotation: {
    form: choiceWithOff(ANNOTATION_MODES),
    argument: "mode",
    help: `publish the devices: ${ANNOTATION_MODES.join(", ")}`,
    fallback: "full",
  },
  deviceRules: {
    form: choiceWithOff(["off", "names", "offers"]),
    argument: "mode",
    help: "what to read from DeviceRule objects: off, names, offers",
    fallback: "off",
  },
  events: { form: BOOLEAN, help: "record Events when devices come and go", fallback: "true" },
  listen: { form: ADDRESS, argument: "host:port", help: "serve /healthz, /readyz and /metrics", inChart: false },
  logLevel: {
    form: choice(["trace", "debug", "info", "warn", "error", "fatal", "silent"]),
    argument: "level",
    help: "debug, info, warn, error or silent",
    fallback: "info",
  },
} as const satisfies Record<string, Setting>;

export const SETTINGS = { ...SCAN_SETTINGS, ...RUN_SETTINGS };

/** These apply to one run of a command, so each has a flag and a variable, but no field in the file. */
export const CALL_SETTINGS = {
  config: { form: PATH, argument: "file", help: "YAML or JSON file of rules and settings" },
  kubeconfig: {
    form: PATH,
    argument: "file",
    help: "kubeconfig to use (default: KUBECONFIG, ~/.kube/config, the pod's ServiceAccount)",
  },
  context: { form: anyText("a name"), argument: "name", help: "kubeconfig context to use" },
  once: { form: BOOLEAN, help: "make one pass and exit" },
  dryRun: { form: BOOLEAN, help: "show each change and write nothing" },
} as const satisfies Record<string, Setting>;

/** Settings of `plugin`. They describe its pod, so they have no field in the file either. */
export const PLUGIN_SETTINGS = {
  api: {
    form: choice(["device-plugin", "dra"]),
    argument: "api",
    help: "the kubelet's API to speak: device-plugin or dra",
    fallback: "device-plugin",
  },
  kubeletDir: { form: PATH, argument: "dir", help: "the kubelet's folder", fallback: "/var/lib/kubelet" },
  runDir: {
    form: PATH,
    argument: "dir",
    help: "where to keep device nodes, at the same path as on the host",
    fallback: "/run/hwlabel",
  },
  cdiDir: {
    form: PATH,
    argument: "dir",
    help: "with dra: where the runtime reads CDI specs",
    fallback: "/var/run/cdi",
  },
  cgroupDir: {
    form: PATH,
    argument: "dir",
    help: "where the host's cgroups are mounted",
    fallback: "/sys/fs/cgroup",
  },
  bpfDir: { form: PATH, argument: "dir", help: "where the host's BPF file system is mounted", fallback: "/sys/fs/bpf" },
} as const satisfies Record<string, Setting>;

export type SettingName = keyof typeof SETTINGS;

export type Settings = {
  readonly [Name in SettingName]:
    | ResultOf<(typeof SETTINGS)[Name]["form"]>
    | ((typeof SETTINGS)[Name] extends { fallback: string } ? never : undefined);
};

export function fallbackOf({ form, fallback }: Setting): unknown {
  return fallback === undefined ? undefined : form.read({ origin: "", path: "", content: fallback });
}
