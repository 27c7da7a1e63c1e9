import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { startDaemon, stateDir } from "../control-plane/daemon.ts";
import { freePort } from "../control-plane/ports.ts";
import { findDebianProgram } from "../debian-program.ts";

/** The CNCF Distribution registry on loopback, with no TLS and no login. */
export async function startRegistry() {
  const program = await findDebianProgram("docker-registry", "docker-registry");
  const state = stateDir("hwlabel-registry-");
  const port = await freePort();
  const address = `127.0.0.1:${port}`;
  const config = join(state.path, "config.json");
  const storage = { filesystem: { rootdirectory: join(state.path, "data") } };
  writeFileSync(config, JSON.stringify({ version: "0.1", storage, http: { addr: address } }));
  const daemon = startDaemon(program, ["serve", config], join(state.path, "registry.log"));
  await daemon.ready(async () => (await fetch(`http://${address}/v2/`)).ok);
  return { address, port, stop: () => daemon.stop().then(state.remove) };
}
