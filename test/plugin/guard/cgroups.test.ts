// The cgroups here are plain folders, and the kernel is a stand-in, so no real process is ever signalled.
import { mkdirSync, openSync, symlinkSync, writeFileSync } from "node:fs";
import fc from "fast-check";
import koffi from "koffi";
import { expect, test } from "vitest";
import { findHierarchy, findPodCgroups, Processes } from "../../../agent/plugin/guard/cgroups.ts";
import { Kernel } from "../../../agent/plugin/guard/kernel.ts";
import { scratchDir } from "../../support/scratch.ts";

const UID = "dff507d3-fd6c-4887-aa1f-ca8bdeb0637b";
const failure = (code: string) => Object.assign(new Error(code), { code });

function writeFiles(folder: string, files: Record<string, string>) {
  mkdirSync(folder, { recursive: true });
  for (const [name, text] of Object.entries(files)) writeFileSync(`${folder}/${name}`, text);
}

test.each([
  ["the cgroupfs driver", `kubepods/besteffort/pod${UID}/8ac1`],
  ["cgroup v1", `devices/kubepods/pod${UID}/8ac1`],
  ["systemd", `kubepods.slice/kubepods-pod${UID.replaceAll("-", "_")}.slice/cri-containerd-8ac1.scope`],
  [
    "kind",
    `kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod${UID.replaceAll("-", "_")}.slice/crio-8ac1.scope`,
  ],
])("a container and its pod's UID are found under %s, and nothing outside a pod is", (_, path) => {
  const root = scratchDir();
  for (const folder of [`${path}/container`, `system.slice/pod${UID}/other`]) writeFiles(`${root}/${folder}`, {});
  expect(findPodCgroups(findHierarchy(root)).containers).toEqual([{ cgroup: `${root}/${path}`, podUid: UID }]);
});

test("ending a container never kills another's process, however PIDs are reused meanwhile", () => {
  const root = scratchDir();
  const CGROUPS = ["target", "target/container", "target2", "other"];
  const cgroup = fc.constantFrom(...CGROUPS);
  const reuse = fc.option(fc.record({ pid: fc.integer({ min: 1, max: 6 }), cgroup }));
  let reusedAway = 0;
  fc.assert(
    fc.property(fc.array(cgroup, { minLength: 6, maxLength: 6 }), fc.array(reuse, { minLength: 20 }), (homes, plan) => {
      const original = homes.map((home) => ({ cgroup: home, isKilled: false }));
      const byPid = new Map(original.map((each, index) => [index + 1, each]));
      const everyone = [...original];
      const publish = () => {
        for (const name of CGROUPS) {
          const pids = [...byPid].filter(([, each]) => each.cgroup === name).map(([pid]) => `${pid}\n`);
          // A process outside the reader's PID namespace is listed as 0.
          writeFiles(`${root}/${name}`, { "cgroup.procs": `0\n${pids.join("")}` });
        }
      };
      const steps = [...plan];
      /** Between any two system calls, a process may end and its PID go to another. */
      const race = () => {
        const step = steps.pop();
        if (!step) return;
        if (step.cgroup === "other" && byPid.get(step.pid).cgroup === "target") reusedAway++;
        everyone.push({ cgroup: step.cgroup, isKilled: false });
        byPid.set(step.pid, everyone.at(-1));
        publish();
      };
      const opened = new Map();
      const kernel = {
        openProcess(pid: number) {
          race();
          const fd = openSync("/dev/null", "r");
          opened.set(fd, byPid.get(pid));
          race();
          return fd;
        },
        kill(fd: number) {
          race();
          if (![...byPid.values()].includes(opened.get(fd))) throw failure("ESRCH");
          opened.get(fd).isKilled = true;
        },
      };
      publish();
      new Processes(kernel).end(`${root}/target`);

      const isTarget = (each) => ["target", "target/container"].includes(each.cgroup);
      expect(everyone.filter((each) => each.isKilled && !isTarget(each))).toEqual([]);
      const survivors = [...byPid.values()].filter((each) => original.includes(each) && !each.isKilled);
      expect(survivors.filter(isTarget)).toEqual([]);
    }),
    { seed: 27, numRuns: 60 },
  );
  expect(reusedAway).toBeGreaterThan(5);
});

test("the mount table comes from a live thread, and from the namespace if that has chrooted", () => {
  const root = scratchDir();
  const whole = "152 150 0:62 / /proc rw - proc proc rw\n";
  writeFiles(`${root}/cgroup`, { "cgroup.threads": "7\n8\n" });
  writeFiles(`${root}/proc/8`, { mountinfo: "", whole });
  const kernel = { openInMountsOf: (thread: number) => openSync(`${root}/proc/${thread}/whole`, "r") };
  expect(new Processes(kernel, `${root}/proc`).mountTable(`${root}/cgroup`)).toBe(whole);
});

test("a mount table is not believed if its PID has left the container by the time that it is read", () => {
  const root = scratchDir();
  writeFiles(`${root}/cgroup`, { "cgroup.threads": "8\n" });
  writeFiles(`${root}/proc/8`, { mountinfo: "", whole: "another container's" });
  const openInMountsOf = () => {
    writeFiles(`${root}/cgroup`, { "cgroup.threads": "" });
    return openSync(`${root}/proc/8/whole`, "r");
  };
  expect(new Processes({ openInMountsOf }, `${root}/proc`).mountTable(`${root}/cgroup`)).toBeUndefined();
});

test("an open device is found among any thread's many files, and other work runs during the search", async () => {
  const root = scratchDir();
  writeFiles(`${root}/cgroup`, { tasks: "7\n8\n" });
  for (const thread of [7, 8]) writeFiles(`${root}/proc/${thread}/fd`, {});
  for (let fd = 0; fd < 600; fd++) symlinkSync("/dev/null", `${root}/proc/7/fd/${fd}`);
  symlinkSync("/dev/zero", `${root}/proc/8/fd/3`);
  const processes = new Processes(new Kernel(koffi), `${root}/proc`);
  const order = [];
  setImmediate(() => order.push("other work"));
  order.push(await processes.hasOpen(`${root}/cgroup`, ["c1:5"]));
  order.push(await processes.hasOpen(`${root}/cgroup`, ["b1:5", "c188:0"]));
  expect(order).toEqual(["other work", true, false]);
});
