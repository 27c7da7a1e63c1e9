/** Gives back an equal value that it was given before, if there was one. */
export type Intern = <Value extends object>(value: Value) => Value;

const MAX_REMEMBERED = 4096;

/** Replicas, and nodes of one make, are alike in most of their facts: one copy serves them all. */
export function createInterner(): Intern {
  const known = new Map<string, object>();
  return <Value extends object>(value: Value): Value => {
    const key = JSON.stringify(value);
    const equal = known.get(key);
    if (equal) return equal as Value;
    // Like objects are listed one after another, so little is lost by starting again.
    if (known.size >= MAX_REMEMBERED) known.clear();
    known.set(key, value);
    return value;
  };
}

export const notInterned: Intern = (value) => value;
