import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";

export interface IdNames {
  readonly vendor?: string;
  readonly product?: string;
}

export type NameLookup = (bus: string, vendorId: string, productId: string) => IdNames;

const FOLDERS = ["/usr/share/hwdata", "/usr/share/misc", "/var/lib/usbutils", "/usr/share"];

/** Names from this machine's usb.ids and pci.ids, for people to read. Labels never use them. */
export function idNames(folders: readonly string[] = FOLDERS): NameLookup {
  const databases = new Map<string, string>();
  const known = new Map<string, IdNames>();
  return (bus, vendorId, productId) => {
    const text = databases.get(bus) ?? readDatabase(folders, bus === "usb" ? "usb.ids" : "pci.ids");
    const key = `${bus} ${vendorId} ${productId}`;
    const names = known.get(key) ?? find(text, vendorId, productId);
    databases.set(bus, text);
    known.set(key, names);
    return names;
  };
}

/** A vendor's line starts with its ID, and its products follow, each after one tab. */
function find(text: string, vendorId: string, productId: string): IdNames {
  const start = text.indexOf(`\n${vendorId}  `);
  if (start < 0) return {};
  const rest = text.slice(start + 1);
  const end = rest.search(/\n[^\t#\r\n]/);
  const [first, ...lines] = (end < 0 ? rest : rest.slice(0, end)).split("\n");
  const product = lines.find((line) => line.startsWith(`\t${productId}  `));
  return { vendor: first?.slice(6).trim(), product: product?.slice(7).trim() };
}

function readDatabase(folders: readonly string[], name: string): string {
  for (const path of folders.flatMap((folder) => [`${folder}/${name}`, `${folder}/${name}.gz`])) {
    try {
      const bytes = readFileSync(path);
      return `\n${path.endsWith(".gz") ? gunzipSync(bytes) : bytes}`;
    } catch {
      // Distributions differ in where they keep it, and many machines have none.
    }
  }
  return "";
}
