export interface CdiSupport {
  /** The runtime is known to have no CDI. */
  readonly refusal?: string;
  /** It has CDI only if that was turned on, which no pod can see. */
  readonly warning?: string;
}

/** A runtime without CDI starts a pod with no device and says nothing. `runtime` is a Node's: `containerd://1.7.24`. */
export function cdiSupport(runtime = ""): CdiSupport {
  const [, name, minor] = /^(containerd|cri-o):\/\/v?1\.(\d+)/.exec(runtime) ?? [];
  if (Number(minor) < (name === "containerd" ? 7 : 23))
    return {
      refusal: `${runtime} has no CDI, and would start a claim's pod with no device, so this node offers none; upgrade the runtime, or set plugin.api to device-plugin`,
    };
  if (name === "containerd")
    return {
      warning: `${runtime} has CDI only with enable_cdi = true in its config; without that, a claim's pod starts with no device`,
    };
  if (/^(containerd|cri-o):/.test(runtime)) return {};
  return {
    warning: `cannot tell whether the runtime "${runtime}" has CDI; without it, a claim's pod starts with no device`,
  };
}
