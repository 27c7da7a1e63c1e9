import { testParity } from "./parity.ts";

testParity(() => ["kubectl", "this Node"]);
