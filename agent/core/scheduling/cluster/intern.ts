/** Returns an equal value from an earlier call if there is one, so that only one copy stays in memory. */
export type Intern = <Value extends object>(value: Value) => Value;

const MAX_INTERNED = 4096;

/** Replicas, and nodes of one make, are alike in most of their facts: one copy serves them all. */
export function createInterner(): Intern {
  const known = new Map<string, object>();
  return <Value extends object>(value: Value): Value => {
    const key = JSON.stringify(value);
    const equal = known.get(key);
    if (equal) return equal as Value;
    // Similar objects are listed next to each other, so clearing the table loses little.
    if (known.size >= MAX_INTERNED) known.clear();
    known.set(key, value);
    return value;
  };
}

export const notInterned: Intern = (value) => value;
