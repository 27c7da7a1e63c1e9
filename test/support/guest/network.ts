import type { ChildProcess } from "node:child_process";
import { connect, type Server } from "node:net";
import { join } from "node:path";
import { SERVICE_IP } from "../control-plane/components.ts";
import { hostProgram } from "./host-programs.ts";

export const GUEST_IP = "10.96.1.15";
export const API_URL = `https://${SERVICE_IP}`;

// QEMU's alias for its loopback is the `kubernetes` Service's address, so pods need no kube-proxy.
export const NETDEV = `user,id=net,ipv6=off,net=10.96.0.0/16,host=${SERVICE_IP},dns=10.96.1.3,dhcpstart=${GUEST_IP}`;

// Pods have addresses in QEMU's subnet, and the guest answers ARP for them, so they need no NAT either.
export const GUEST_NETWORK = `
  ip link set lo up
  ip address add ${GUEST_IP}/16 dev eth0
  ip link set eth0 up
  ip route add default via ${SERVICE_IP}
  sysctl -qw net.ipv4.ip_forward=1 net.ipv4.conf.eth0.proxy_arp=1 net.ipv4.neigh.eth0.proxy_delay=0`;

/** The command line that runs `command` in a new network namespace, which has only loopback. Start it with IPC. */
export function isolated(command: string[]) {
  const offerPort = join(import.meta.dirname, "files/offer-port.mjs");
  const script = '"$0" link set lo up && "$1" "$2" && shift 2 && exec "$@"';
  const namespaces = process.getuid?.() === 0 ? ["--net"] : ["--map-root-user", "--net"];
  const shell = ["sh", "-c", script, hostProgram("ip"), process.execPath, offerPort];
  return [hostProgram("unshare"), ...namespaces, ...shell, ...command];
}

/** The namespace's one way out: its port 443 leads to the API server, until `child` ends. */
export function relayToApi(child: ChildProcess, apiPort: number) {
  child.once("message", (_, handle) => {
    const server = handle as Server;
    server.on("connection", (inside) => {
      const outside = connect(apiPort, "127.0.0.1");
      for (const [from, to] of [
        [inside, outside],
        [outside, inside],
      ]) {
        from.setNoDelay().on("error", () => to.destroy());
        from.pipe(to);
      }
    });
    child.once("exit", () => server.close());
  });
}
