// await-stick.cjs APP NAME PORT: an app that sleeps until udev announces the stick 0403:6001 at this USB port, and then
// tries once to use it. `libusb` keeps a context, and opens the device. `serial` writes a byte to its tty.
// It prints "APP NAME" and then "waiting", "used" or "lost".
const fs = require("node:fs");
const koffi = require("koffi");

const [app, name, port] = process.argv.slice(2);
const say = (word) => fs.writeSync(1, `${app} ${name} ${word}\n`);

function awaitWithLibusb() {
  const [ARRIVED, LEFT, ANY_CLASS] = [1, 2, -1];
  const libusb = koffi.load("libusb-1.0.so.0");
  const Callback = koffi.pointer(koffi.proto("int Callback(void *context, void *device, int event, void *data)"));
  const init = libusb.func("int libusb_init(void *context)");
  const register = libusb.func(
    "int libusb_hotplug_register_callback(void *, int, int, int, int, int, Callback *, void *, void *)",
  );
  const portOf = libusb.func("uint8_t libusb_get_port_number(void *device)");
  const open = libusb.func("int libusb_open(void *device, _Out_ void **handle)");
  const close = libusb.func("void libusb_close(void *handle)");
  const handleEvents = libusb.func("int libusb_handle_events(void *context)");

  const onHotplug = (_context, device, event) => {
    if (portOf(device) !== Number(port)) return 0;
    const handle = [null];
    if (event === LEFT) say("lost");
    else say(open(device, handle) === 0 ? "used" : "failed");
    if (handle[0]) close(handle[0]);
    return 0;
  };
  if (init(null) !== 0) throw new Error("libusb_init failed");
  register(null, ARRIVED | LEFT, 0, 0x0403, 0x6001, ANY_CLASS, koffi.register(onHotplug, Callback), null, null);
  say("waiting");
  for (;;) handleEvents(null);
}

function awaitWithLibudev() {
  const POLLIN = 1;
  const libudev = koffi.load("libudev.so.1");
  const poll = koffi.load(null).func("int poll(void *fds, unsigned long count, int timeout)");
  const receive = libudev.func("void *udev_monitor_receive_device(void *monitor)");
  const property = libudev.func("const char *udev_device_get_property_value(void *device, const char *key)");

  const monitor = libudev.func("void *udev_monitor_new_from_netlink(void *udev, const char *name)")(null, "udev");
  libudev.func("int udev_monitor_filter_add_match_subsystem_devtype(void *, const char *, void *)")(monitor, "tty", null);
  libudev.func("int udev_monitor_enable_receiving(void *monitor)")(monitor);
  const pollFd = Int32Array.of(libudev.func("int udev_monitor_get_fd(void *monitor)")(monitor), POLLIN);
  say("waiting");
  for (;;) {
    poll(pollFd, 1, -1);
    const device = receive(monitor);
    if (!device || !property(device, "ID_PATH").includes(`-usb-0:${port}:`)) continue;
    if (property(device, "ACTION") === "remove") say("lost");
    if (property(device, "ACTION") !== "add") continue;
    fs.writeFileSync(property(device, "DEVNAME"), "x", { flag: fs.constants.O_WRONLY | fs.constants.O_NOCTTY });
    say("used");
  }
}

if (app === "libusb") awaitWithLibusb();
else awaitWithLibudev();
