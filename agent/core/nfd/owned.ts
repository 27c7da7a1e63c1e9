import { fullKey } from "./namespace.ts";

// An nfd-master started with -instance puts that name and a dot in front.
const OWNED_ANNOTATION = /(?:^|\.)nfd\.node\.kubernetes\.io\/feature-labels$/;

/** The label keys that any NFD lists on a Node as its own. */
export function nfdOwnedKeys(annotations: Readonly<Record<string, string>>): Set<string> {
  const keys = Object.entries(annotations)
    .filter(([name]) => OWNED_ANNOTATION.test(name))
    .flatMap(([, list]) => list.split(",").map((key) => key.trim()));
  return new Set(keys.filter((key) => key !== "").map(fullKey));
}
