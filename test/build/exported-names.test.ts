import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";

const SOURCE = join(import.meta.dirname, "../../agent");
const EXPORT = /^export (?:async |abstract )?(?:function\*?|const|class|type|interface) (\w+)/gm;

test("no two files of the source export the same name", () => {
  const files = readdirSync(SOURCE, { recursive: true, encoding: "utf8" }).filter((file) => /(?<!_pb)\.ts$/.test(file));
  const homes = new Map<string, Set<string>>();
  for (const file of files)
    for (const [, name] of readFileSync(join(SOURCE, file), "utf8").matchAll(EXPORT))
      homes.set(name, (homes.get(name) ?? new Set()).add(file));

  expect(homes.size).toBeGreaterThan(500);
  expect([...homes].filter(([, each]) => each.size > 1)).toEqual([]);
});
