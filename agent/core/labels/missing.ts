const SUFFIX = ".missing";

/** The label that says how many devices of an expected name a Node lacks. */
export function missingKey(prefix: string, name: string): string {
  return `${prefix}/${name}${SUFFIX}`;
}

/** The name whose shortfall a key gives, under any prefix. Such a key stands for no device. */
export function missingName(key: string): string | undefined {
  return /^[^/]+\/([^.]+)\.missing$/.exec(key)?.[1];
}
