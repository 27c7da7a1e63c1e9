import { closeSync } from "node:fs";

/** Closes the file descriptor once `work` has returned or thrown. */
export function withDescriptor<Result>(fd: number, work: (fd: number) => Result): Result {
  try {
    return work(fd);
  } finally {
    closeSync(fd);
  }
}
