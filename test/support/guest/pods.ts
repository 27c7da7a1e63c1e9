import type { ControlPlane } from "../control-plane/control-plane.ts";
import { IMAGE_NAME } from "../image/image.ts";
import { waitFor } from "../wait.ts";
import type { Guest } from "./guest.ts";
import { quote } from "./shell.ts";

const PODS = "/api/v1/namespaces/default/pods";
export const TIMEOUT_MS = 400_000;
export const IDLE = ["sleep", "2147483647"];

/** A pod's spec under the `restricted` profile. It idles as uid 1000, and has the guest's programs, usb-send and usb-open. */
export function consumerSpec(container: object = {}, spec: object = {}) {
  return {
    terminationGracePeriodSeconds: 1,
    automountServiceAccountToken: false,
    securityContext: {
      runAsNonRoot: true,
      runAsUser: 1000,
      runAsGroup: 1000,
      seccompProfile: { type: "RuntimeDefault" },
    },
    containers: [
      {
        name: "main",
        image: IMAGE_NAME,
        command: IDLE,
        securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ["ALL"] } },
        ...container,
      },
    ],
    ...spec,
  };
}

/** The pods of the namespace `default`, by name, and the first container of each. */
export function controlPods(guest: Guest, cluster: ControlPlane) {
  const get = (name: string) => cluster.request("GET", `${PODS}/${name}`);
  /** The command of the pod's OCI runtime. */
  const runtimeOf = async (name: string) =>
    `${(await get(name)).spec.runtimeClassName ?? "runc"} --root /run/containerd/runc/k8s.io`;

  /** Waits until the container really runs, whatever an old status says, and gives its ID. */
  async function running(name: string) {
    const look = async () => {
      const [{ state, containerID }] = (await get(name)).status.containerStatuses;
      const id: string = containerID.replace("containerd://", "");
      const ask = `${await runtimeOf(name)} state ${id} || sleep 1`;
      return state.running && (await guest.exec(ask)).includes('"running"') && id;
    };
    return (await waitFor(`the pod ${name} to run`, look, TIMEOUT_MS)) as string;
  }

  async function events(name: string) {
    const selector = `involvedObject.uid=${(await get(name)).metadata.uid}`;
    const { items } = await cluster.request("GET", `/api/v1/namespaces/default/events?fieldSelector=${selector}`);
    return items.map(({ reason, message }) => `${reason}: ${message}`).join("\n") as string;
  }

  return {
    get,
    running,
    /** The pod's Events, a line for each. */
    events,

    /** Waits for a running pod with this `app` label, and gives its name. */
    ofApp(app: string): Promise<string> {
      const path = `${PODS}?labelSelector=app=${app}&fieldSelector=status.phase=Running`;
      const name = async () => (await cluster.request("GET", path)).items[0].metadata.name;
      return waitFor(`a pod of ${app}`, name, TIMEOUT_MS);
    },

    /** Makes a bare pod from `consumerSpec`. */
    create: (name: string, container?: object, spec?: object) =>
      cluster.request("POST", PODS, { metadata: { name }, spec: consumerSpec(container, spec) }),

    /** Runs a script in the container, with its user and its limits, once it runs. Rejects if a command fails. */
    async exec(name: string, script: string) {
      const [id, runtime] = [await running(name), await runtimeOf(name)];
      return guest.exec(`${runtime} exec ${id} sh -ec ${quote(script)}`);
    },

    /** Kills the container and waits for its end. The kubelet then tries to start it again. */
    async crash(name: string) {
      const [id, runtime] = [await running(name), await runtimeOf(name)];
      await guest.exec(
        `${runtime} kill ${id} KILL; while ${runtime} state ${id} | grep -q '"running"'; do usleep 200000; done`,
      );
    },

    /** Deletes pods, and waits until the kubelet has let them go. */
    remove: (...names: string[]) => cluster.kubectl(["delete", "pod", ...names, `--timeout=${TIMEOUT_MS}ms`]),
  };
}
