import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { Loop } from "../../../../agent/core/daemon/loop.ts";
import { Hotplug } from "../../../../agent/core/daemon/triggers/hotplug.ts";
import { Poll } from "../../../../agent/core/daemon/triggers/poll.ts";
import { createLogger } from "../../../../agent/core/telemetry/logger.ts";
import { Status } from "../../../../agent/core/telemetry/status.ts";
import { usb } from "../../../support/devices.ts";

let stop: AbortController;
beforeEach(() => {
  stop = new AbortController();
  vi.useFakeTimers({ now: new Date("2030-06-01T12:00:01Z") });
});
afterEach(() => {
  stop.abort();
  vi.useRealTimers();
});

describe("the loop", () => {
  test("runs the first wake at once, and folds later ones into one more pass", async () => {
    const finish: ((nextAt: number) => void)[] = [];
    const loop = new Loop(() => new Promise((resolve) => finish.push(resolve)), expect.unreachable, stop.signal);
    for (let wakes = 0; wakes < 5; wakes++) loop.wake();
    expect(finish).toHaveLength(1);
    for (const pass of [0, 1]) await vi.advanceTimersByTimeAsync(1, finish[pass](performance.now() + 1000) as never);
    expect(finish).toHaveLength(2);
    await vi.advanceTimersByTimeAsync(1100);
    expect([finish.length, loop.alive]).toEqual([3, true]);
    await vi.advanceTimersByTimeAsync(600_000);
    expect(loop.alive).toBe(false);
  });

  test("outlives a pass that throws", async () => {
    const errors: unknown[] = [];
    new Loop(
      () => Promise.reject("bug"),
      (error) => errors.push(error),
      stop.signal,
    ).wake();
    await vi.advanceTimersByTimeAsync(31_000);
    expect(errors).toEqual(["bug", "bug"]);
  });
});

test.each([
  ["*/5 * * * * *", 60, 12],
  ["7,9 * * * * *", 120, 4],
  ["*/2 * * * *", 600, 5],
  ["0 0 1 1 *", 86_400, 0],
])("the schedule %s, over %i seconds, polls %i times", async (schedule, seconds, ticks) => {
  const onTick = vi.fn();
  await new Poll(onTick, stop.signal).follow(schedule);
  await vi.advanceTimersByTimeAsync(seconds * 1000);
  stop.abort();
  await vi.advanceTimersByTimeAsync(seconds * 1000);
  expect(onTick).toHaveBeenCalledTimes(ticks);
});

describe("kernel events", () => {
  const event = (action: string, path: string, subsystem: string) =>
    `${action}@/devices/${path}\0ACTION=${action}\0SUBSYSTEM=${subsystem}\0PRODUCT=403/6001/600\0TYPE=239/2/1\0`;
  function setUp() {
    const lines: string[] = [];
    const status = new Status(createLogger("warn", (line) => lines.push(JSON.parse(line).msg)));
    const onUsbAdd = vi.fn();
    // It is called with paths for a scan of those alone, and with none for a whole scan.
    const wake = vi.fn();
    const request = () => ({ subsystems: new Map([["drm", () => []]]), modules: false });
    return {
      lines,
      status,
      onUsbAdd,
      wake,
      hotplug: new Hotplug({ onUsbAdd, status, wake, wakeFor: wake, request, signal: stop.signal }),
    };
  }

  test("of USB announce a device at its add, wake the loop at its bind, and wake it again when things have settled", async () => {
    const { hotplug, wake, onUsbAdd } = setUp();
    hotplug.handle(
      [event("add", "pci0/usb1/1-2/1-2.3", "usb"), event("add", "pci0/usb1/1-2/1-2.3/1-2.3:1.0", "usb")],
      false,
    );
    expect([wake.mock.calls.length, onUsbAdd.mock.calls]).toEqual([
      0,
      [[usb("0403:6001", { port: "1-2.3", class: "ef", interfaceClasses: [], partial: true })]],
    ]);
    hotplug.handle([event("bind", "pci0/usb1/1-2/1-2.3", "usb")], false);
    expect(wake).toHaveBeenCalledOnce();
    await vi.advanceTimersByTimeAsync(60_000);
    expect(wake).toHaveBeenCalledTimes(3);
  });

  test("that follow a device which is being labelled lead to one scan, which a flapping device cannot postpone", async () => {
    const { hotplug, wake, onUsbAdd } = setUp();
    onUsbAdd.mockReturnValue(true);
    const plug = [event("add", "pci0/usb1/1-2", "usb"), event("bind", "pci0/usb1/1-2", "usb")];
    hotplug.handle(plug, false);
    await vi.advanceTimersByTimeAsync(30);
    hotplug.handle(plug, false);
    expect(wake).not.toHaveBeenCalled();
    await vi.advanceTimersByTimeAsync(30);
    expect(wake).toHaveBeenCalledOnce();
    hotplug.handle([event("remove", "pci0/usb1/1-2", "usb")], false);
    expect(wake).toHaveBeenCalledTimes(2);
  });

  test("ask for a scan of the paths that they name, and for a whole one when things have settled", async () => {
    const { hotplug, wake } = setUp();
    hotplug.handle([event("add", "pci0/usb1/1-2", "usb"), event("add", "virtual/net/veth0", "net")], false);
    hotplug.handle([event("change", "pci0/drm/card0", "drm")], false);
    hotplug.handle([event("unbind", "pci0/usb1/1-3/1-3:1.0", "usb")], false);
    await vi.advanceTimersByTimeAsync(2000);
    expect(wake.mock.calls).toEqual([
      [["/devices/pci0/usb1/1-2", "/devices/pci0/drm/card0"]],
      [["/devices/pci0/usb1/1-3/1-3:1.0"]],
      [],
    ]);
  });

  test("that were lost lead to a whole scan at once", () => {
    const { hotplug, wake, lines } = setUp();
    hotplug.handle([event("bind", "pci0/usb1/1-2", "usb")], true);
    expect([wake.mock.calls, lines]).toEqual([[[]], [expect.stringMatching(/^kernel events were lost/)]]);
  });

  test("of a USB device that no driver binds still lead to a scan", async () => {
    const { hotplug, wake } = setUp();
    hotplug.handle([event("add", "pci0/usb1/1-2", "usb")], false);
    await vi.advanceTimersByTimeAsync(2000);
    expect(wake).toHaveBeenCalledOnce();
  });

  test("of other subsystems wake it only where a rule needs them", () => {
    const { hotplug, wake } = setUp();
    hotplug.handle([event("add", "virtual/net/veth0", "net"), event("add", "module/x", "module")], false);
    expect(wake).not.toHaveBeenCalled();
    hotplug.handle([event("change", "pci0/drm/card0", "drm")], false);
    expect(wake).toHaveBeenCalledOnce();
  });

  test("that never come, while devices keep changing, make the agent say once that it is polling", async () => {
    const { hotplug, status, lines } = setUp();
    await hotplug.listen();
    const active = [0, 1, 2, 3, 4].map((n) => {
      hotplug.noteScan({ devices: [usb(`aaaa:000${n}`)], problems: [] });
      return status.hotplug;
    });
    expect(active).toEqual([true, true, false, false, false]);
    expect(lines).toEqual([expect.stringMatching(/^polling only: devices change with no kernel event/)]);
  });
});
