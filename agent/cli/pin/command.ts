import { createReadStream } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { connectToCluster } from "../../core/kube/client.ts";
import type { ClusterChoice } from "../../core/kube/kubeconfig/cluster-access.ts";
import { findPods, parseReference } from "../../core/kube/requests.ts";
import type { Labels } from "../../core/labels/selector.ts";
import { isLabelKey, isLabelValue } from "../../core/labels/syntax.ts";
import { workloadOf } from "../../core/scheduling/cluster/pod.ts";
import { parseNeed } from "../../core/scheduling/need.ts";
import { codeOf, Failure, messageOf, UsageError } from "../../core/text/errors.ts";
import { quoted } from "../../core/text/printable.ts";
import type { Host } from "../host.ts";
import { parseDeviceLimit } from "./edits/request.ts";
import { pinFile, replaceFile } from "./file.ts";
import type { PinRequest } from "./pin.ts";
import { pinOwnerInstead } from "./targets/objects.ts";
import { parsePath } from "./yaml/data.ts";
import { MAX_FILE_BYTES } from "./yaml/manifest.ts";

interface PinOptions extends ClusterChoice {
  readonly filename?: readonly string[];
  readonly inPlace?: boolean;
  readonly request?: boolean;
  readonly container?: string;
  readonly controller?: string;
  readonly preferred?: boolean;
  readonly weight?: number;
  readonly atLeast?: number;
  readonly separate?: boolean;
  readonly selector?: string;
  readonly path?: string;
  readonly name?: string;
  readonly prefix: string;
  readonly namespace?: string;
}

export async function pin(label: string, pod: string | undefined, options: PinOptions, host: Host): Promise<void> {
  const request = requestOf(label, options);
  const [file, another] = options.filename ?? [];
  if (another !== undefined || (file !== undefined && pod !== undefined)) {
    throw new UsageError("pin takes one LABEL and one -f FILE; run it again for each further one");
  }
  if (file === undefined) return nameOwner(request.label, pod, options, host);
  if (file === "-" && options.inPlace) throw new UsageError("-i cannot edit standard input; give -f a file");

  const name = file === "-" ? "<stdin>" : file;
  const before = await readManifest(file === "-" ? host.openStdin() : createReadStream(file), name);
  // A document is parsed up to three times, and V8 would let the heap grow to hold all three trees.
  setFlagsFromString("--heap-growing-percent=20");
  const { bytes: after, notes } = pinFile(before, name, request);
  if (!options.inPlace) host.print(after);
  else if (!after.equals(before)) {
    await replaceFile(file, after).catch((error: unknown) => {
      throw new Failure(`cannot replace ${file}, which is unchanged: ${messageOf(error)}; try without -i`);
    });
  }
  for (const note of notes) host.tell(note);
}

function requestOf(label: string, options: PinOptions): PinRequest {
  if (options.selector !== undefined && !options.separate) {
    throw new UsageError("--selector is for --separate; to choose a workload, use --name");
  }
  if (options.container !== undefined && !options.request) {
    throw new UsageError("--container is for --request; affinity is the whole pod's");
  }
  return {
    label: options.request ? `--request ${label}` : label,
    need: options.request ? undefined : parseNeed(label, options.prefix, options.atLeast),
    device: options.request ? parseDeviceLimit(label, options.prefix, options.atLeast) : undefined,
    weight: options.weight ?? (options.preferred ? 100 : undefined),
    separate: options.separate,
    selector: options.selector === undefined ? undefined : parseLabels(options.selector),
    path: options.path === undefined ? undefined : parsePath(options.path),
    name: options.name,
    controller: options.controller,
    container: options.container,
  };
}

function parseLabels(text: string): Labels {
  const pairs = text.split(",").map((pair) => {
    const [key = "", value, ...rest] = pair.trim().split(/==?/);
    if (isLabelKey(key) && value !== undefined && isLabelValue(value) && rest.length === 0) return [key, value];
    throw new UsageError(`--selector: expected labels such as app=web,tier=db, got ${quoted(text)}`);
  });
  return Object.fromEntries(pairs);
}

/** Stops as soon as it is past the limit. */
async function readManifest(source: AsyncIterable<Buffer>, name: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of source) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > MAX_FILE_BYTES) break;
    }
  } catch (error) {
    const cause = { ENOENT: "no such file", EISDIR: "it is a folder" }[codeOf(error) ?? ""] ?? messageOf(error);
    throw new UsageError(`cannot read ${name}: ${cause}; give -f a YAML or JSON file`);
  }
  return Buffer.concat(chunks);
}

async function nameOwner(label: string, pod: string | undefined, options: PinOptions, host: Host): Promise<never> {
  if (pod === undefined || /\.(ya?ml|json)$/i.test(pod)) {
    throw new UsageError(`give the manifest with -f ${pod ?? "FILE"}, or -f - for standard input`);
  }
  const reference = parseReference(pod);
  if (reference.resource !== "pods") {
    throw new UsageError(
      `pin edits manifests: kubectl get ${pod} -o yaml | hwlabel pin ${label} -f - | kubectl apply -f -`,
    );
  }
  const client = await connectToCluster(options, host.env);
  const pods = await findPods(client, options.namespace ?? client.namespace, reference).finally(() => client.close());
  const advice = pods.map(({ metadata }) => pinOwnerInstead("Pod", metadata, workloadOf(metadata), label));
  throw new Failure(`pod/${reference.name}: ${advice.join()}`);
}
