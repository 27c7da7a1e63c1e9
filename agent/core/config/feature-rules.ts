import type { Labelling } from "../labels/device-labels.ts";
import type { TextFile } from "../text/yaml-tree.ts";
import { readTextFiles } from "./files.ts";

export interface FeatureRules {
  readonly files: readonly TextFile[];
  readonly needsModules: boolean;
  readonly warnings: readonly string[];
  readonly evaluate: Labelling["featureRules"];
}

/** The code for NodeFeatureRules is large, and loads only where there are some. `source` is a path, or the files. */
export async function loadFeatureRules(
  source: string | readonly TextFile[],
  onRead?: (files: readonly TextFile[]) => void,
): Promise<FeatureRules> {
  const files = typeof source === "string" ? readTextFiles(source, "--nfd-rules") : source;
  onRead?.(files);
  if (files.length === 0) {
    return {
      files,
      needsModules: false,
      warnings: [`${source} has no .yaml, .yml or .json file`],
      evaluate: undefined,
    };
  }
  const [{ parseNfdRules }, { evaluateNfdRules }, { readingWarnings }] = await Promise.all([
    import("../nfd/parse.ts"),
    import("../nfd/evaluate.ts"),
    import("./document.ts"),
  ]);
  const rules = parseNfdRules(files);
  const { needsModules } = rules;
  const warnings = [...files.flatMap(readingWarnings), ...rules.warnings];
  return { files, needsModules, warnings, evaluate: (scan, sawAllOf) => evaluateNfdRules(rules, scan, sawAllOf) };
}
