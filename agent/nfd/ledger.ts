import type { NfdRule, OutputShape } from "./rule.ts";
import type { Doubt } from "./verdict.ts";

/** What a rule may have set, had we been able to decide it. */
export interface Possibility extends OutputShape {
  readonly doubt: Doubt;
  readonly rule: NfdRule;
}

/** The labels or vars of the rules so far, during one evaluation. The later rule wins. */
export class Ledger {
  readonly values = new Map<string, { readonly value: string; readonly rule: NfdRule; readonly since: number }>();
  readonly possibilities: Possibility[] = [];

  set(key: string, value: string, rule: NfdRule): void {
    this.values.set(key, { value, rule, since: this.possibilities.length });
  }

  /** What may have given the key another value than the one it has, under any of its `spellings`. */
  rivalsOf(key: string, spellings: readonly string[] = [key]): Possibility[] {
    const known = this.values.get(key);
    return this.possibilities.filter(
      (other, index) =>
        index >= (known?.since ?? 0) &&
        (other.value === undefined || other.value !== known?.value) &&
        spellings.some((spelling) => (other.wholeKey ? spelling === other.key : spelling.startsWith(other.key))),
    );
  }
}
