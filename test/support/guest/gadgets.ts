// USB devices that the guest's own kernel plays: dummy_hcd connects each configfs gadget to a USB bus of its own.
// Unlike QEMU's devices, they take any IDs and any mix of interfaces. A reboot removes them.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { quote } from "./shell.ts";

const PORTS = 8;
const CONFIGFS = "/sys/kernel/config/usb_gadget";

// A UPS whose power summary has one value, the remaining capacity.
const UPS_REPORT = "05840904a1010924a1028501058509661500256475089501b10209668102c0c0";
// Eight modifier keys.
const KEYBOARD_REPORT = "05010906a101050719e029e715002501750195088102c0";

interface FunctionKind {
  /** Its name in configfs. */
  type: string;
  /** The module that drives it on the host's side. */
  driver?: string;
  /** A script that runs in the function's folder. */
  configure?: string;
  /** The file at which the gadget's side reads what the host writes. */
  reads?: string;
}

const FUNCTIONS = {
  /** A ttyACM port, which takes two interfaces. */
  acm: { type: "acm", driver: "cdc_acm", reads: "/dev/ttyGS$(cat port_num)" },
  /** A ttyUSB port, which takes one. */
  serial: { type: "gser", driver: "option", reads: "/dev/ttyGS$(cat port_num)" },
  printer: { type: "printer", driver: "usblp", configure: "printf 'MFG:Maker;MDL:Laser;CMD:PCL;' >pnp_string" },
  ups: { type: "hid", configure: `echo 2 >report_length; ${writeHex(UPS_REPORT, "report_desc")}` },
  keyboard: {
    type: "hid",
    driver: "evdev",
    configure: `echo 1 >subclass; echo 1 >protocol; echo 1 >report_length; ${writeHex(KEYBOARD_REPORT, "report_desc")}`,
  },
  disk: { type: "mass_storage", configure: "disk=$(mktemp); truncate -s 4M $disk; echo $disk >lun.0/file" },
  /** An interface for which the kernel has no driver. Its bulk endpoints send back what they get. */
  vendor: { type: "Loopback" },
  /** With the IDs 0bda:2838, the kernel takes it for a TV stick, as it does a real RTL-SDR. A guest can have one. */
  rtl2832u: {
    type: "ffs",
    driver: "dvb_usb_rtl28xxu",
    configure: `
      mkdir /run/gadgets/ffs
      mount -t functionfs "\${PWD##*.}" /run/gadgets/ffs
      echo ${quote(readFileSync(join(import.meta.dirname, "files/rtl2832u.cjs"), "utf8"))} >/run/gadgets/rtl2832u.cjs
      node /run/gadgets/rtl2832u.cjs /run/gadgets/ffs/ep0 >/run/gadgets/rtl2832u.log 2>&1 &
      until [ -e /run/gadgets/ffs/ep1 ]; do kill -0 $!; usleep 100000; done`,
  },
} satisfies Record<string, FunctionKind>;

export interface Gadget {
  /** Such as `10c4:8a2a`. */
  id: string;
  functions: (keyof typeof FUNCTIONS)[];
  manufacturer?: string;
  product?: string;
  serial?: string;
  /** From 0 to 7. The default is the first that no other gadget was last plugged into. */
  port?: number;
}

export function controlGadgets(exec: (script: string) => Promise<string>) {
  const gadgets = new Map<string, Gadget & { port: number }>();

  function known(name: string) {
    const gadget = gadgets.get(name);
    if (!gadget) throw new Error(`there is no gadget ${name}`);
    return gadget;
  }

  function freePort() {
    const used = [...gadgets.values()].map(({ port }) => port);
    const port = [...Array(PORTS).keys()].find((candidate) => !used.includes(candidate));
    if (port === undefined) throw new Error(`all ${PORTS} gadget ports have been used: name one with "port"`);
    return port;
  }

  return {
    /** Makes a gadget and plugs it in. Resolves with its name in sysfs, such as `3-1`, once its drivers are bound. */
    async plug(name: string, wanted: Gadget) {
      const gadget = { ...wanted, port: wanted.port ?? freePort() };
      gadgets.set(name, gadget);
      return (await exec(create(name, gadget) + connect(name, gadget))).trim();
    },

    unplug: async (name: string) => void (await exec(disconnect(name, known(name)))),

    /** Unplugs it if need be, and plugs it in again. With other IDs, it is a device that has changed its mode. */
    async replug(name: string, changes: Partial<Omit<Gadget, "functions">> = {}) {
      const before = known(name);
      const after = { ...before, ...changes };
      gadgets.set(name, after);
      return (await exec(disconnect(name, before) + connect(name, after))).trim();
    },

    /** Unplugs every gadget, and makes their buses anew. The kernel then gives out their USB addresses from the first. */
    async restartBuses() {
      const disconnectAll = [...gadgets].map(([name, gadget]) => disconnect(name, gadget)).join("");
      await exec(`${disconnectAll}\nrmmod dummy_hcd; modprobe dummy_hcd num=${PORTS}`);
    },

    /** All that has been written to the serial port at `index` of its `functions`, over all its plugs. */
    received: (name: string, index = 0) => exec(`cat /run/gadgets/${name}.${index}`),
  };
}

function create(name: string, { functions }: Gadget) {
  const kinds = functions.map((kind): FunctionKind => FUNCTIONS[kind]);
  const drivers = kinds.flatMap(({ driver }) => driver ?? []);
  const addFunction = ({ type, configure = "", reads }: FunctionKind, index: number) => `
    mkdir ${CONFIGFS}/${name}/functions/${type}.${index}
    cd ${CONFIGFS}/${name}/functions/${type}.${index}
    ${configure}
    ln -s "$PWD" ../../configs/c.1/
    ${reads ? keepReading(reads, `/run/gadgets/${name}.${index}`) : ""}`;
  return `
    if [ ! -d ${CONFIGFS} ]; then
      modprobe dummy_hcd num=${PORTS}
      modprobe libcomposite
      mountpoint -q /sys/kernel/config || mount -t configfs configfs /sys/kernel/config
    fi
    ${drivers.length > 0 ? `modprobe -a ${drivers.join(" ")}` : ""}
    mkdir -p /run/gadgets ${CONFIGFS}/${name}/configs/c.1 ${CONFIGFS}/${name}/strings/0x409
    ${kinds.map(addFunction).join("")}`;
}

/** An unplug hangs the port up, which ends `cat`. */
function keepReading(port: string, file: string) {
  return `
    port=${port}
    : >${file}
    while :; do { stty raw -echo && cat; } <$port >>${file} || true; usleep 200000; done >/dev/null 2>&1 &`;
}

function connect(name: string, gadget: Gadget & { port: number }) {
  const [vendor, product] = gadget.id.split(":");
  const strings = { manufacturer: gadget.manufacturer, product: gadget.product, serialnumber: gadget.serial };
  const setStrings = Object.entries(strings).map(([file, text = ""]) => `echo ${quote(text)} >strings/0x409/${file}`);
  const device = deviceAt(gadget.port);
  const newId = "/sys/bus/usb-serial/drivers/option1/new_id";
  // Reading bConfigurationValue takes the device's lock, which the kernel holds until every interface is probed.
  return `
    cd ${CONFIGFS}/${name}
    echo 0x${vendor} >idVendor
    echo 0x${product} >idProduct
    ${setStrings.join("\n")}
    ${gadget.functions.includes("serial") ? `echo ${vendor} ${product} ff >${newId}` : ""}
    echo dummy_udc.${gadget.port} >UDC
    until [ -e ${device}/*:1.0 ]; do usleep 50000; done
    cat ${device}/bConfigurationValue >/dev/null
    basename ${device}`;
}

function disconnect(name: string, { port }: { port: number }) {
  return `
    if [ -n "$(cat ${CONFIGFS}/${name}/UDC)" ]; then
      echo >${CONFIGFS}/${name}/UDC
      while [ -e ${deviceAt(port)} ]; do usleep 50000; done
    fi`;
}

function deviceAt(port: number) {
  return `/sys/devices/platform/dummy_hcd.${port}/usb[0-9]*/[0-9]*-1`;
}

/** configfs takes a value in one write. */
function writeHex(hex: string, file: string) {
  return `echo ${hex} | xxd -r -p >/run/gadgets/bytes; cat /run/gadgets/bytes >${file}`;
}
