/** An RFC 3339 time in milliseconds; 0 for none. */
export function millisecondsOf(time = ""): number {
  // biome-ignore lint/style/noRestrictedGlobals: parsing reads no clock
  return Date.parse(time) || 0;
}
