import { waitFor } from "../wait.ts";
import type { Guest } from "./guest.ts";
import { quote } from "./shell.ts";

const NOBODY = "setpriv --reuid 65532 --regid 65532 --clear-groups --inh-caps -all --bounding-set -all --no-new-privs";

let sandboxes = 0;

/**
 * Runs a command in the guest as a pod would: as a user with no capabilities, in a network namespace of its own with
 * its own /sys. With `userNamespace`, that namespace belongs to a user namespace, as with `hostUsers: false`.
 */
export async function startSandboxed(guest: Guest, command: string[], { userNamespace = false } = {}) {
  const number = ++sandboxes;
  const name = `box${number}`;
  const [gateway, address] = [`10.96.3.${4 * number + 1}`, `10.96.3.${4 * number + 2}`];
  const logFile = `/run/${name}.log`;
  const inUserNamespace = `
    ${NOBODY} unshare --map-current-user --net sleep 2147483647 >/dev/null 2>&1 &
    holder=$!
    while [ "$(readlink /proc/$holder/ns/net)" = "$(readlink /proc/1/ns/net)" ]; do usleep 20000; done
    ip netns attach ${name} $holder
    enter="nsenter --target $holder --user --preserve-credentials"`;
  const quoted = command.map(quote).join(" ");
  const started = await guest.exec(`
    ${userNamespace ? inUserNamespace : `ip netns add ${name}`}
    ip link add ${name} type veth peer name eth0 netns ${name}
    ip address add ${gateway}/30 dev ${name}
    ip link set ${name} up
    ip -netns ${name} address add ${address}/30 dev eth0
    ip -netns ${name} link set eth0 up
    ip -netns ${name} route add default via ${gateway}
    : >${logFile}
    ip netns exec ${name} ${NOBODY} $enter ${quoted} >>${logFile} 2>&1 &
    echo $! $holder`);
  const pids = started.trim();
  const pid = Number.parseInt(pids, 10);
  const output = () => guest.exec(`cat ${logFile}`);

  return {
    pid,
    netns: name,
    address,
    output,
    signal: (signal: "STOP" | "CONT") => guest.exec(`kill -${signal} ${pid}`),
    stop: () => guest.exec(`kill -KILL ${pids} || true; ip netns delete ${name}`),
    /** Waits until the command has used no processor time for half a second. */
    untilIdle: () =>
      guest.exec(`
        used() { cut -d ' ' -f 14,15 /proc/${pid}/stat; }
        until before=$(used); usleep 500000; [ "$before" = "$(used)" ]; do :; done`),
    async waitForOutput(text: string) {
      // Every look costs the guest time, so it looks seldom.
      const look = `grep -qF '${text}' ${logFile} && echo seen || { [ -e /proc/${pid}/exe ] && usleep 300000 || echo gone; }`;
      const outcome = await waitFor(text, () => guest.exec(look), 180_000).catch(() => "timed out");
      if (outcome.trim() !== "seen") throw new Error(`no "${text}" (${outcome.trim()}) in:\n${await output()}`);
    },
  };
}
