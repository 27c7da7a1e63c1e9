/** The work could not be done: exit 1. The message names the cause and the remedy. */
export class Failure extends Error {}

/** Wrong usage or config: exit 2. */
export class UsageError extends Error {}

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && error.message === "") return error.errors.map(messageOf).join("; ");
  return error instanceof Error ? error.message : String(error);
}

export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && "code" in error ? String(error.code) : undefined;
}
