import { UsageError } from "../../../core/text/errors.ts";
import { quoted } from "../../../core/text/printable.ts";
import type { Path } from "./data.ts";

const STEP = /\.?(?:\[(\d+)\]|\[?"([^"]+)"\]?|\['([^']+)'\]|((?:\\.|[^.[\]"\\])+))/gy;

/** `spec.pods[0].template`, with `"a.b"` or `a\.b` for a key that has a dot. A lone dot is the top. */
export function parsePath(text: string): Path {
  if (text === ".") return [];
  const steps = [...text.matchAll(STEP)];
  if (text === "" || steps.map(([source]) => source).join("") !== text) {
    throw new UsageError(`--path: expected keys such as spec.pods[0].template, or . for the top, got ${quoted(text)}`);
  }
  return steps.map(([, index, double, single, bare = ""]) =>
    index ? Number(index) : (double ?? single ?? bare.replace(/\\(.)/g, "$1")),
  );
}

export function formatPath(path: Path): string {
  const steps = path.map((step) => {
    if (typeof step === "number") return `[${step}]`;
    return /^[\w/-]+$/.test(step) ? `.${step}` : `.${quoted(step)}`;
  });
  return steps.join("").replace(/^\./, "") || ".";
}
