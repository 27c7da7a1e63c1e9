import type { UncertainResult } from "./match-result.ts";
import type { NfdRule, OutputShape } from "./rule.ts";

/** What a rule may have set, had we been able to decide it. */
export interface Possibility extends OutputShape {
  readonly doubt: UncertainResult;
  readonly rule: NfdRule;
}

/** The labels or vars of the rules so far, during one evaluation. The later rule wins. */
export class EarlierOutputs {
  readonly values = new Map<string, { readonly value: string; readonly rule: NfdRule; readonly turn: number }>();
  readonly #possible = new Map<string, (Possibility & { readonly turn: number })[]>();
  readonly #keyLengths = new Set<number>();
  #turn = 0;

  set(key: string, value: string, rule: NfdRule): void {
    this.values.set(key, { value, rule, turn: this.#turn++ });
  }

  maybeSet(possibility: Possibility): void {
    const list = this.#possible.get(possibility.key) ?? [];
    list.push({ ...possibility, turn: this.#turn++ });
    this.#possible.set(possibility.key, list);
    this.#keyLengths.add(possibility.key.length);
  }

  possibilities(): Possibility[] {
    return [...this.#possible.values()].flat();
  }

  /** What may have given the key another value than the one it has, under the given spelling of it. */
  possibilitiesFor(key: string, spelling = key): Possibility[] {
    const known = this.values.get(key);
    return [...this.#keyLengths]
      .flatMap((length) => (length > spelling.length ? [] : (this.#possible.get(spelling.slice(0, length)) ?? [])))
      .filter((other) => !other.wholeKey || other.key === spelling)
      .filter(({ turn, value }) => !known || (turn > known.turn && value !== known.value));
  }
}
