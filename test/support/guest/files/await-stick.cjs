// await-stick.cjs NAME PATH: two apps in one, which both look every 10 ms for a stick 0403:6001 that comes and goes.
// One keeps a libusb context, and prints "NAME opened" and "NAME lost". The other writes a byte to PATH at each return.
const fs = require("node:fs");
const koffi = require("koffi");

const [name, path] = process.argv.slice(2);
const libusb = koffi.load("libusb-1.0.so.0");
const init = libusb.func("int libusb_init(void *context)");
const open = libusb.func("void *libusb_open_device_with_vid_pid(void *context, uint16_t vendor, uint16_t product)");
const close = libusb.func("void libusb_close(void *handle)");
const handleEvents = libusb.func("int libusb_handle_events_timeout(void *context, void *timeout)");
const NO_WAIT = Buffer.alloc(16);

let isOpenable = false;
let isWritten = false;

function lookWithLibusb() {
  handleEvents(null, NO_WAIT);
  const handle = open(null, 0x0403, 0x6001);
  if (!!handle !== isOpenable) fs.writeSync(1, `${name} ${handle ? "opened" : "lost"}\n`);
  isOpenable = !!handle;
  if (handle) close(handle);
}

/** The write is on a thread, since closing a tty waits for it to drain, and would hold the other app up. */
function lookAtPath() {
  const exists = fs.existsSync(path);
  if (exists && !isWritten) {
    fs.writeFile(path, "x", { flag: fs.constants.O_WRONLY | fs.constants.O_NOCTTY }, (error) => {
      if (error) isWritten = false;
    });
  }
  isWritten = exists;
}

if (init(null) !== 0) throw new Error("libusb_init failed");
setInterval(() => {
  lookWithLibusb();
  lookAtPath();
}, 10);
