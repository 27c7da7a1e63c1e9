/** A rolling update, with its fields as the file gives them. */
export interface Rollout {
  readonly kind: "Deployment" | "DaemonSet";
  readonly replicas?: unknown;
  readonly maxUnavailable?: unknown;
  readonly maxSurge?: unknown;
  /** The setting that would stop an old pod first. */
  readonly remedy: string;
}

/** Whether no old pod stops until a new one is ready. */
export function startsNewPodFirst({ kind, replicas, maxUnavailable, maxSurge }: Rollout): boolean {
  const count = typeof replicas === "number" && replicas > 0 ? replicas : 1;
  if (kind === "DaemonSet") return scaled(maxSurge ?? 0, count) > 0;
  // Kubernetes rounds maxUnavailable down and maxSurge up, and stops one pod if both come to 0.
  return scaled(maxUnavailable ?? "25%", count) < 1 && scaled(maxSurge ?? "25%", count) > 0;
}

function scaled(amount: unknown, count: number): number {
  const text = String(amount);
  return text.endsWith("%") ? (Number(text.slice(0, -1)) * count) / 100 : Number(text);
}
