// Runs in the guest. print-filters PID: prints the device filters of that process's container as JSON.
import { openSync, readFileSync } from "node:fs";
import koffi from "koffi";
import { BPF_SYSCALLS, bindBpf } from "../../../../agent/plugin/live-replug/bpf.ts";

const bpf = bindBpf(koffi, BPF_SYSCALLS.x86_64);
// Under systemd, crun puts the processes one cgroup below the container's own.
const cgroup = readFileSync(`/proc/${process.argv[2]}/cgroup`, "utf8").replace(/^0::|(\/container)?\n/g, "");
const ids = bpf.attachedTo(openSync(`/sys/fs/cgroup${cgroup}`, "r"));
console.log(JSON.stringify(ids.map((id) => ({ id, program: bpf.read(bpf.open(id)).toString("base64") }))));
