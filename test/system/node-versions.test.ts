// Node's TLS and HTTP modules differ between releases. `npm test` tries these kubeconfigs on the Node that runs it.
import { testParity } from "../core/kube/parity/parity.ts";

const other = process.versions.node.startsWith("20.") ? "24.16" : "20.20";

testParity(({ alsoOn }) => (alsoOn ? [other, alsoOn] : [other]));
