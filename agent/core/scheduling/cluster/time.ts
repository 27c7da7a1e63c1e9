/** An RFC 3339 time in milliseconds; 0 for none. */
export function millisecondsOf(time = ""): number {
  return Date.parse(time) || 0;
}
