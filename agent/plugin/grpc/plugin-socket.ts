import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import { promisify } from "node:util";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import type { Status } from "../../core/telemetry/status.ts";
import { messageOf, UsageError } from "../../core/text/errors.ts";
import { Registration } from "../api/registration_pb.ts";
import { type Implementation, implement } from "./grpc.ts";

export interface PluginSocketParts {
  /** Below the kubelet's plugins_registry. */
  readonly folder: string;
  readonly info: {
    readonly type: "DevicePlugin" | "DRAPlugin";
    readonly name: string;
    readonly supportedVersions: string[];
  };
  readonly services: readonly Implementation[];
  readonly status: Pick<Status, "log" | "logOnce">;
  /** `registered` may have changed. */
  readonly onChange?: () => void;
}

const MAX_SOCKET_PATH = 107;

/** A gRPC server that the kubelet finds by watching its folder, and finds again whenever it restarts. */
export class PluginSocket {
  readonly path: string;
  registered = false;
  #server: Server | undefined;

  constructor(private readonly parts: PluginSocketParts) {
    this.path = socketPath(parts.folder, parts.info.name);
  }

  /** Does nothing while the socket is there. Returns why it cannot be opened, if it cannot. */
  async open(): Promise<string | undefined> {
    try {
      if (!this.#server || !existsSync(this.path)) await this.#bind();
      return undefined;
    } catch (error) {
      return `cannot serve ${this.parts.info.name}, and will keep trying: ${messageOf(error)}`;
    }
  }

  async #bind(): Promise<void> {
    this.close();
    mkdirSync(this.parts.folder, { recursive: true });
    // Channelz stays on: without it, forceShutdown leaves the kubelet's streams open.
    const server = new Server();
    for (const service of [this.#registration(), ...this.parts.services]) server.addService(...service);
    await promisify(server.bindAsync.bind(server))(`unix:${this.path}`, ServerCredentials.createInsecure());
    this.#server = server;
  }

  /** Closes, but answers the calls that have begun. */
  retire(): void {
    this.#server?.tryShutdown(() => {});
    this.#server = undefined;
    this.close();
  }

  close(): void {
    this.#server?.forceShutdown();
    this.#server = undefined;
    this.registered = false;
    rmSync(this.path, { force: true });
  }

  #registration(): Implementation {
    const { info, status, onChange } = this.parts;
    return implement(Registration, {
      // With no endpoint, the kubelet uses the socket that it found, wherever the host has that.
      getInfo: () => info,
      notifyRegistrationStatus: ({ pluginRegistered, error }) => {
        this.registered = pluginRegistered;
        status.logOnce(
          `register ${info.name}`,
          "error",
          pluginRegistered ? [] : [`the kubelet refuses ${info.name}: ${error}`],
        );
        if (pluginRegistered) status.log.info({ name: info.name }, "registered with the kubelet");
        onChange?.();
        return {};
      },
    });
  }
}

export function describeMissingKubelet(what: string, folder: string): string {
  return `no kubelet has asked for ${what}; is it running, and does it watch ${folder}? Check the chart's kubeletDir, or --kubelet-dir`;
}

export function checkSocketFolder(folder: string): void {
  const over = Buffer.byteLength(socketPath(folder, "")) - MAX_SOCKET_PATH;
  if (over > 0) throw new UsageError(`--kubelet-dir: ${folder} is ${over} bytes too long to hold a unix socket`);
}

/** Removes the sockets that a killed plugin left. */
export function clearSockets(folder: string): void {
  for (const name of readdirSync(folder)) if (name.endsWith(".sock")) rmSync(`${folder}/${name}`, { force: true });
}

/** A prefix and a name can have 317 bytes, so the file is named by their hash. */
function socketPath(folder: string, name: string): string {
  return `${folder}/${createHash("sha256").update(name).digest("hex").slice(0, 12)}.sock`;
}
