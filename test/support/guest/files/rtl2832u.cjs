// rtl2832u.cjs EP0: plays the chip of an RTL-SDR through FunctionFS, well enough for the kernel's driver and librtlsdr.
// They identify the tuner by one register, so every read gives 0x69, the ID of an R820T. No samples are ever sent.
const { openSync, readSync, writeSync } = require("node:fs");

const [DESCRIPTORS_V2, STRINGS] = [3, 2];
const [FULL_SPEED, HIGH_SPEED, ALL_CONTROL_REQUESTS] = [1, 2, 64];
const SETUP_EVENT = 4;
const TO_HOST = 0x80;
const R820T = 0x69;

const words = (...values) => Buffer.from(Uint32Array.from(values).buffer);
const block = (magic, body) => Buffer.concat([words(magic, 8 + body.length), body]);
/** A vendor interface with one bulk endpoint to the host. */
const descriptors = (packetSize) => [9, 4, 0, 0, 1, 0xff, 0xff, 0xff, 0, 7, 5, 0x81, 2, packetSize % 256, packetSize >> 8, 0];

const ep0 = openSync(process.argv[2], "r+");
const header = words(FULL_SPEED | HIGH_SPEED | ALL_CONTROL_REQUESTS, 2, 2);
writeSync(ep0, block(DESCRIPTORS_V2, Buffer.from([...header, ...descriptors(64), ...descriptors(512)])));
writeSync(ep0, block(STRINGS, words(0, 0)));

const event = Buffer.alloc(12);
for (;;) {
  try {
    readSync(ep0, event);
    if (event[8] !== SETUP_EVENT) continue;
    const data = Buffer.alloc(event.readUInt16LE(6), R820T);
    if (event[0] & TO_HOST) writeSync(ep0, data);
    else readSync(ep0, data);
  } catch (error) {
    // The host gave the request up, or the gadget was unplugged meanwhile.
    if (!["EIDRM", "ESHUTDOWN", "ECONNRESET"].includes(error.code)) throw error;
  }
}
