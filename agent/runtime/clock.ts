import process from "node:process";

/** Milliseconds on a clock that never jumps. `performance.now()` is one too, but loads eight more of Node's modules. */
export function monotonicMs(): number {
  return process.uptime() * 1000;
}
