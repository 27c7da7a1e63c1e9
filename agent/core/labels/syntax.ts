export const LABEL_NAME = /^[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?$/;
export const DNS_NAME = /^[a-z0-9]+(?:(?:-+|\.)[a-z0-9]+)*$/;

export function isDnsSubdomain(text: string): boolean {
  return text.length <= 253 && DNS_NAME.test(text);
}

export function isLabelKey(key: string): boolean {
  const slash = key.indexOf("/");
  return slash < 0
    ? LABEL_NAME.test(key)
    : isDnsSubdomain(key.slice(0, slash)) && LABEL_NAME.test(key.slice(slash + 1));
}

export function isLabelValue(value: string): boolean {
  return value === "" || LABEL_NAME.test(value);
}
