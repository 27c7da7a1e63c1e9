import { printable } from "./printable.ts";

/** Columns in kubectl's style. Empty cells show a dash, so that fields can still be counted. */
export function table(header: readonly string[], rows: readonly (readonly string[])[]): string {
  const lines = [header, ...rows].map((row) => row.map((cell) => printable(cell) || "-"));
  const widths = header.map((_, column) =>
    lines.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0),
  );
  const pad = (row: string[]): string => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join("  ");
  return lines.map((row) => `${pad(row).trimEnd()}\n`).join("");
}
