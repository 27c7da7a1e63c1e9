import { parseDeviceLimit } from "../../../agent/cli/pin/edits/request.ts";
import { pinText } from "../../../agent/cli/pin/pin.ts";
import { parsePath } from "../../../agent/cli/pin/yaml/data.ts";
import { REQUIRED } from "../../../agent/core/kube/types.ts";
import { parseNeed } from "../../../agent/core/scheduling/need.ts";

export const ZIGBEE = { label: "zigbee", need: parseNeed("zigbee", "hwlabel") };

export const pin = (text: string, more = {}) => pinText(text, "app.yaml", { ...ZIGBEE, ...more });
export const request = (text: string, more = {}, count = 1) =>
  pinText(text, "app.yaml", {
    label: "--request zigbee",
    device: parseDeviceLimit("zigbee", "hwlabel", count),
    ...more,
  });
export const at = (path: string) => ({ path: parsePath(path) });

export const HAS_ZIGBEE = { key: "hwlabel/zigbee", operator: "In", values: ["true"] };
export const requiring = (...matchExpressions: object[]) => ({
  nodeAffinity: { [REQUIRED]: { nodeSelectorTerms: [{ matchExpressions }] } },
});
export const affinity = requiring(HAS_ZIGBEE);
