import { file, ftdi, type Machine, type Stick } from "../plugin/machine.ts";

export const PLUGIN_CONFIG = {
  rules: [
    { name: "probe", match: { usb: "0403:6001", serial: "RAW*" } },
    { name: "meter", match: { usb: "0403:6001" } },
    { name: "camera", match: { usb: "046d:0825" } },
  ],
  offer: [{ name: "probe", files: ["usb"] }, "meter", { name: "camera", shares: 2, path: "/dev/cam" }],
};

const video = (index: string) => ({ ...file("video4linux", 81, "video#"), attributes: { index } });

/** Each with its offer and its place. The first twin's ID comes from the checkpoint alone, as it was once the only one. */
export const STICKS: Record<string, { stick: Stick; offer: string; place: string }> = {
  first: { stick: ftdi("AAAA"), offer: "meter", place: "0/1" },
  twin: { stick: ftdi("AAAA"), offer: "meter", place: "0/2" },
  bare: { stick: ftdi(), offer: "meter", place: "1/1" },
  probe: { stick: ftdi("RAW1"), offer: "probe", place: "0/3" },
  camera: {
    stick: { id: "046d:0825", interfaces: [{ class: "0e", driver: "uvcvideo", files: [video("0"), video("1")] }] },
    offer: "camera",
    place: "1/2",
  },
};

/** The name of the stick that a node such as `c188:0` reaches. */
export function stickAt(machine: Machine, number: string) {
  return Object.keys(STICKS).find((name) => STICKS[name].stick === machine.ownerOf(number));
}
