import { parse } from "yaml";
import { renderChart } from "../test/manifests/helm.ts";

const HEAD = `# Rendered from manifests/chart by \`npm run manifests\`.
# The image localhost/hwlabel is a placeholder: replace it with the one that you built and pushed (docs/guides/install.md).
apiVersion: v1
kind: Namespace
metadata:
  name: hwlabel
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted`;

// The limits on the agent come before its rights, and the agent last.
const ORDER = [
  "ValidatingAdmissionPolicy",
  "ValidatingAdmissionPolicyBinding",
  "ServiceAccount",
  "ClusterRole",
  "ClusterRoleBinding",
  "Role",
  "RoleBinding",
  "ResourceQuota",
  "ConfigMap",
  "DaemonSet",
];

/** The text of manifests/install.yaml: the chart's defaults, and their namespace. */
export async function renderInstallFile() {
  const rank = (document: string) => ORDER.indexOf(parse(document).kind);
  const documents = (await renderChart())
    .split(/^---\n(?:# Source: .*\n)?/m)
    .map((document) => document.trim())
    .filter(Boolean)
    .sort((a, b) => rank(a) - rank(b));
  return `${[HEAD, ...documents].join("\n---\n")}\n`;
}
