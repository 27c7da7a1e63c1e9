// pin has no cluster to ask, so it tells which device a host path, a resource, a claim or a label is for by its words.
import { catalogRules, sharedIdOwner } from "../../../core/rules/catalog.ts";

/** How the apps of some of the catalog's names use their device. */
export interface DeviceUse {
  readonly names: readonly string[];
  /** The words of this kind of device's files. */
  readonly files?: RegExp;
  /** Where a container finds the files, if not at /dev/hwlabel/NAME. */
  readonly place?: string;
  /** How many containers usually hold one at once, if it can be shared. */
  readonly shares?: number;
  /** The groups that common distributions give the files. */
  readonly groups?: readonly number[];
  /** What the app needs beyond the file, and had through `privileged`. */
  readonly capability?: string;
}

const DIALOUT = [18, 20];
const VIDEO = [39, 44];
// Debian and Ubuntu number this group as they are installed.
const RENDER = [104, 105, 106, 107, 108, 109, 110, 992, 993];

const SERIAL: DeviceUse = { names: ["zigbee", "zwave", "gps", "cec"], files: /\b(tty\w*|serial)\b/, groups: DIALOUT };
const RAW_USB: DeviceUse = {
  names: ["coral", "movidius", "rtl-sdr", "hackrf", "airspy", "sdrplay", "ups", "yubihsm", "printer"],
  files: /\b(bus usb|hiddev\d*)\b/,
  place: "/dev/bus/usb",
  groups: [46],
};
const USES: readonly DeviceUse[] = [
  SERIAL,
  RAW_USB,
  { names: ["gpu-intel", "gpu-amd", "gpu-nvidia"], place: "/dev/dri", shares: 10, groups: [...VIDEO, ...RENDER] },
  { names: ["npu-intel", "npu-amd"], place: "/dev/accel", groups: RENDER },
  { names: ["camera"], files: /\b(video\d*|v4l)\b/, groups: VIDEO },
  { names: ["audio"], files: /\bsnd\b/, place: "/dev/snd", groups: [29, 63] },
  { names: ["dvb"], place: "/dev/dvb", groups: VIDEO },
  { names: ["hailo"], place: "/dev/hailo0" },
  { names: ["tun"], place: "/dev/net/tun", shares: 1000, capability: "NET_ADMIN" },
  { names: ["fuse"], place: "/dev/fuse", shares: 1000, capability: "SYS_ADMIN" },
  { names: ["kvm"], place: "/dev/kvm", shares: 1000 },
  { names: ["kfd"], place: "/dev/kfd", shares: 10, groups: [...VIDEO, ...RENDER] },
];

/** Words that stand for a catalog name, beside the name itself. The first row that matches decides. */
const SYNONYMS: readonly (readonly [RegExp, ...string[]])[] = [
  [/nvidia|\b10de\b/, "gpu-nvidia"],
  [/intel.*\bnpu\b|\bnpu\b.*intel/, "npu-intel"],
  [/\b(npu|accel\d*)\b/, "npu-intel", "npu-amd"],
  [/intel.*gpu|gpu.*intel|\b(i915|quicksync|pci 03\w* 8086)\b/, "gpu-intel"],
  [/\bkfd\b/, "gpu-amd", "kfd"],
  [/amd.*gpu|gpu.*amd|\b(rocm|pci 03\w* 1002)\b/, "gpu-amd"],
  [/gpu|\b(dri|render|renderd\d+)\b/, "gpu-intel", "gpu-amd"],
  [/\b(apex|edgetpu|1ac1)\b/, "coral"],
  [/\b(hailo\d*|1e60)\b/, "hailo"],
  [/\b(conbee|skyconnect|zbt|cc2652\w*)\b/, "zigbee"],
  [/\b(z wave|zwa)\b/, "zwave"],
  [/\brtlsdr\b/, "rtl-sdr"],
];

/** Hardware that is neither a serial port nor raw USB, and that only a rule of the user's own can name. */
const OTHER_HARDWARE = /\b(pci|u?input|uhid|gpio\w*|i2c|spidev\d*|sr\d+|sg\d+|sd[a-z]\d*|disk|mapper|zfs|watchdog)\b/;

/** How strongly a text points to a device. Of several texts of one kind, only the strongest count. */
export const Evidence = { none: 0, unknown: 1, sameKind: 2, certain: 3 } as const;

export function evidenceFor(name: string, text: string): number {
  const words = wordsOf(text);
  const wanted = catalogNamesIn(name);
  const found = catalogNamesIn(text);
  const isOwnName = wanted.length === 0;
  if (found.some((each) => wanted.includes(each))) return Evidence.certain;
  if (isOwnName && words.includes(wordsOf(name))) return Evidence.certain;
  if (found.length > 0) return Evidence.none;

  const use = useOf(name);
  const kind = kindOfFile(text);
  if (kind) return isOwnName || kind === use ? Evidence.sameKind : Evidence.none;
  // What is left may be a udev link such as /dev/sonoff, or a label with a product's name.
  const mayBeOnUsb = (use === SERIAL || use === RAW_USB) && !OTHER_HARDWARE.test(words);
  return isOwnName || mayBeOnUsb ? Evidence.unknown : Evidence.none;
}

/** A name of the user's own, such as `zigbee-garage` or `igpu`, is used like the catalog name that it suggests. */
export function useOf(name: string): DeviceUse | undefined {
  const [catalogName = ""] = catalogNamesIn(name);
  return USES.find(({ names }) => names.includes(catalogName));
}

export function kindOfFile(path: string): DeviceUse | undefined {
  return USES.find(({ files }) => files?.test(wordsOf(path)));
}

export function isCatalogName(name: string): boolean {
  return CATALOG.some((rule) => rule.name === name);
}

const CATALOG = catalogRules().map(({ name, match }) => ({
  name,
  words: wordsOf(name),
  // Unrelated products share the ID of a serial bridge, so it names none of them.
  usbIds: match.flatMap(({ usb = [] }) => usb).filter((id) => !sharedIdOwner(id)),
}));

function catalogNamesIn(text: string): readonly string[] {
  if (isCatalogName(text)) return [text];
  const words = wordsOf(text);
  const synonym = SYNONYMS.find(([pattern]) => pattern.test(words));
  if (synonym) return synonym.slice(1).map(String);
  const id = /\b([\da-f]{4}) ([\da-f]{4})\b/.exec(words)?.slice(1).join(":") ?? "";
  return CATALOG.filter((rule) => words.includes(rule.words) || rule.usbIds.includes(id)).map(({ name }) => name);
}

/** Lower-case words with a space on both sides of each, so that `includes` finds only whole ones. */
function wordsOf(text: string): string {
  // Kubernetes allows no longer label key, and the patterns above would be slow on a huge text.
  const words = text
    .slice(0, 320)
    .toLowerCase()
    .split(/[^a-z\d]+/);
  return ` ${words.filter(Boolean).join(" ")} `;
}
