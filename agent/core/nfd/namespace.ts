export const NFD_PREFIX = "feature.node.kubernetes.io/";

const KUBERNETES = /^(?:[^/]*\.)?kubernetes\.io\//;
const OPEN_TO_RULES = /^(?:[^/]*\.)?(?:feature|profile)\.node\.kubernetes\.io\//;

export function fullKey(key: string): string {
  return key.includes("/") ? key : NFD_PREFIX + key;
}

export function shortKey(key: string): string {
  return key.startsWith(NFD_PREFIX) ? key.slice(NFD_PREFIX.length) : key;
}

/** NFD keeps rules out of kubernetes.io, but for two namespaces of its own. */
export function isDeniedKey(key: string): boolean {
  return KUBERNETES.test(key) && !OPEN_TO_RULES.test(key);
}
