const QUANTITY = /^([+-]?[\d.]+)(?:([KMGTPE])i|[eE]([+-]?\d+)|([numkMGTPE]))?$/;

/** A Kubernetes quantity such as `16Gi` or `500m`, times ten to the power of `scale`. NaN for any other text. */
export function parseQuantity(text: string, scale = 0): number {
  const [, digits, binary, exponent = 0, decimal] = QUANTITY.exec(text) ?? [];
  const power = (decimal ? 3 * ("num kMGTPE".indexOf(decimal) - 3) : Number(exponent)) + scale;
  const scaled = Number(`${digits}e${power}`);
  return binary ? scaled * 1024 ** ("KMGTPE".indexOf(binary) + 1) : scaled;
}
