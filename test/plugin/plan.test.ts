import { expect, test } from "vitest";
import { Allocations } from "../../agent/plugin/allocation/allocations.ts";
import { planShares } from "../../agent/plugin/plan.ts";

const [STICK, TUN] = ["usb-0403-6001-aaaaaaaaaaaa", "dev-bbbbbbbbbbbb"];
const ID = `${STICK}-0`;
const offer = { name: "meter", shares: 2 };
const holder = { namespace: "home", pod: "reader", container: "app", since: "2026-03-01T10:00:00.000Z" };
const running = (fields: object = {}) => ({ podUid: "1", name: "app", shares: [], ...fields });

function plan(allocation: object, containers: object[] | undefined) {
  const held = {
    id: ID,
    api: "dra",
    resource: "hwlabel/meter",
    claim: "c",
    slots: [],
    holders: [holder],
    ...allocation,
  };
  return planShares({
    prefix: "hwlabel",
    offers: [offer],
    devices: [STICK, TUN].map((key) => ({ key, offer, siblings: [], files: [] })),
    known: [],
    allocations: new Allocations([held], new Set(), "dra"),
    nodeFailures: new Map(),
    containers,
  });
}

const NEW = { marked: true, podUids: { reader: "1" } };

test.each([
  ["runs with its marker", NEW, [running({ shares: [ID] })], undefined],
  ["does not run, though another pod has a container of its name", NEW, [running({ podUid: "2" })], undefined],
  ["does not run, though its pod has another container", NEW, [running({ name: "sidecar" })], undefined],
  ["asked only for another request of its claim", NEW, [running({ shares: [`${TUN}-0`] })], undefined],
  ["may have asked only for another driver's device", { marked: true }, [running()], undefined],
  ["runs with no marker", NEW, [running()], "no-device-in-container"],
  ["has admin access, and runs with no marker", { ...NEW, adminClaim: "a/b" }, [running()], "no-device-in-container"],
  ["cannot be followed or ended", NEW, [running({ shares: [ID], unguarded: "why" })], "unguarded"],
  ["was admitted by an earlier release", {}, [running()], "unguarded"],
  ["was admitted by an earlier release, and has started again", {}, [running(), running({ shares: [ID] })], undefined],
  ["was admitted by an earlier release, with a device that stays", { id: `${TUN}-0` }, [running()], undefined],
  ["is on a machine whose containers are not seen", {}, undefined, undefined],
])("the problem of a holder that %s", (_, allocation, containers, cause) => {
  const [[reported]] = plan(allocation, containers).holders.values();
  expect(reported.problem?.cause).toBe(cause);
});

test("while a claim's container runs without its device, the node offers nothing, and says what to do", () => {
  const { shares, devices } = plan(NEW, [running()]);
  const problem = { cause: "no-cdi", message: expect.stringMatching(/the pod home\/reader .* set enable_cdi = true/) };
  expect([...shares.values()]).toMatchObject(Array(4).fill({ available: false, problem }));
  // Other holders keep their devices, in case this one was a fault of its own.
  expect(devices.filter(({ problem }) => problem)).toEqual([]);
});
