// Runs in QEMU's network namespace, and hands a listening socket of that namespace to the test process.
import { createServer } from "node:net";

const server = createServer().listen(443, "127.0.0.1", () => process.send("listening", server, () => process.exit()));
