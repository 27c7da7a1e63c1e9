import { type Logger, pino } from "pino";
import { printable } from "../text/printable.ts";

export type Log = Pick<Logger, "debug" | "info" | "warn" | "error" | "level">;

/** One JSON object a line. */
export function createLogger(level: string, writeLine: (line: string) => void): Log {
  return pino(
    {
      level,
      base: undefined,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    { write: (line) => writeLine(printable(line.trimEnd())) },
  );
}
