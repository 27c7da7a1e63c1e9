/** Where `now` lacks something of `then`. It may have more fields, and more items in a list. */
export function losses(then: unknown, now: unknown, path = ""): string[] {
  if (typeof then !== "object" || then === null) return then === now ? [] : [`${path}: ${then} became ${now}`];
  if (typeof now !== "object" || now === null) return [`${path} is gone`];
  if (!Array.isArray(then))
    return Object.entries(then).flatMap(([key, item]) => losses(item, now[key], `${path}.${key}`));
  const isKept = (item: unknown) => Array.isArray(now) && now.some((other) => losses(item, other).length === 0);
  return then.filter((item) => !isKept(item)).map((item) => `${path} lacks ${JSON.stringify(item)}`);
}
