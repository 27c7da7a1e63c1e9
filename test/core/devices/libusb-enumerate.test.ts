import { usb } from "usb";
import { expect, test } from "vitest";
import { enumerate } from "../../../agent/core/devices/libusb-enumerate.ts";

const GERMAN = 0x0407;
const errorOf = (name) => Object.assign(new Error(name), { errno: usb[name] });
const descriptor = (body) => Buffer.concat([Buffer.from([body.length + 2, 3]), body]);

/** A device as the usb package presents it. It speaks only German; `strings` are by descriptor index. */
function device({ strings = ["FTDI", "FT232R ", "A502\0junk"], openError, readError, ...overrides } = {}) {
  return {
    busNumber: 1,
    portNumbers: [3, 12],
    deviceDescriptor: {
      idVendor: 0x403,
      idProduct: 0x6001,
      bDeviceClass: 0,
      iManufacturer: 1,
      iProduct: 2,
      iSerialNumber: 3,
    },
    configDescriptor: {
      interfaces: [
        [{ bInterfaceNumber: 1, bInterfaceClass: 0xff, bInterfaceSubClass: 0x42, bInterfaceProtocol: 1 }],
        [0x0e, 0x01].map((bInterfaceClass) => ({ bInterfaceNumber: 0, bInterfaceClass })),
      ],
    },
    open() {
      if (openError) throw errorOf(openError);
    },
    controlTransfer(_type, _request, value, language, _length, done) {
      const index = value & 0xff;
      if (readError) return done(errorOf(readError));
      if (index === 0) return done(undefined, descriptor(Buffer.from([GERMAN & 0xff, GERMAN >> 8])));
      const text = language === GERMAN ? strings[index - 1] : undefined;
      if (text === undefined) return done(errorOf("LIBUSB_TRANSFER_STALL"));
      done(undefined, descriptor(Buffer.from(text, "utf16le")));
    },
    ...overrides,
  };
}

const scan = (...devices) => enumerate({ INIT_ERROR: 0, getDeviceList: () => devices });
const IDS = {
  bus: "usb",
  vendorId: "0403",
  productId: "6001",
  class: "00",
  interfaceClasses: ["0e", "ff"],
  classCodes: ["0e0000", "ff4201"],
  port: "1-3.12",
  drivers: [],
  deviceFiles: [],
  serialPaths: [],
};

test("a device has the IDs, classes, port and strings that sysfs would give", async () => {
  expect(await scan(device())).toEqual({
    devices: [{ ...IDS, manufacturer: "FTDI", product: "FT232R", serial: "A502" }],
    problems: [],
  });
});

test("a root hub is named after its bus, and an unconfigured device has no interfaces", async () => {
  const { devices } = await scan(device({ busNumber: 2, portNumbers: undefined, configDescriptor: undefined }));
  expect(devices).toMatchObject([{ port: "usb2", interfaceClasses: [] }]);
});

test("a blank string, and one that the device refuses to give, are absent", async () => {
  expect(await scan(device({ strings: [" ", ""] }))).toEqual({ devices: [IDS], problems: [] });
});

test.each(["LIBUSB_ERROR_ACCESS", "LIBUSB_ERROR_IO", "LIBUSB_ERROR_NO_DEVICE", "LIBUSB_ERROR_NOT_SUPPORTED"])(
  "a device that will not open, with %s, has its IDs and is no problem",
  async (openError) => {
    expect(await scan(device({ openError }))).toEqual({ devices: [IDS], problems: [] });
  },
);

test("a failed read from an open device is a problem, and the other devices are still read", async () => {
  const { devices, problems } = await scan(
    device({ readError: "LIBUSB_TRANSFER_TIMED_OUT" }),
    device({ portNumbers: [4] }),
  );
  expect(devices).toEqual([{ ...IDS, partial: true }, expect.objectContaining({ port: "1-4", serial: "A502" })]);
  expect(problems).toEqual([
    expect.stringMatching(/^libusb cannot read 0403:6001 at 1-3\.12: LIBUSB_TRANSFER_TIMED_OUT; replug/),
  ]);
});

test.each(["LIBUSB_TRANSFER_NO_DEVICE", "LIBUSB_ERROR_NO_DEVICE"])(
  "a device that leaves mid-scan, with %s, is just gone",
  async (readError) => {
    expect(await scan(device({ readError }))).toEqual({ devices: [], problems: [] });
  },
);

test.each([
  [-99, ["usb1"], [/failed to initialise \(error -99\)/]],
  [-99, undefined, [/failed to initialise/]],
  [0, ["usb1", "1-1"], [/lists none of the 2 USB devices/]],
  [-99, [], []],
  [0, [], []],
  [0, undefined, []],
])(
  "with start-up result %i and %j in sysfs, an empty list has the problems %s",
  async (INIT_ERROR, ports, problems) => {
    expect(await enumerate({ INIT_ERROR, getDeviceList: () => [] }, ports)).toEqual({
      devices: [],
      problems: problems.map((pattern) => expect.stringMatching(pattern)),
    });
  },
);
