import { setTimeout as sleep } from "node:timers/promises";
import type { Gauge } from "prom-client";
import type { Config } from "../../config/config.ts";
import { namesHandedOut, withDeviceRules } from "../../config/device-rules/merge.ts";
import {
  DEVICE_RULES_PATH,
  type DeviceRuleObject,
  type ParsedDeviceRule,
  readDeviceRule,
} from "../../config/device-rules/object.ts";
import type { Settings } from "../../config/settings.ts";
import { ApiError } from "../../kube/api-error.ts";
import type { ApiClient } from "../../kube/client.ts";
import { Informer } from "../../kube/informer.ts";
import type { Status } from "../../telemetry/status.ts";
import { messageOf } from "../../text/errors.ts";
import type { RuleSource } from "../live-config.ts";
import type { SavedRules } from "./saved.ts";

export interface DeviceRuleWatchParts {
  readonly connect: () => Promise<ApiClient>;
  /** The values of `deviceRules` with which this program needs the objects. */
  readonly modes: readonly Settings["deviceRules"][];
  /** For a program that works on while the API server is away. */
  readonly saved?: SavedRules;
  /** How long to wait for the first list. After that, the config file's rules go ahead without the objects. */
  readonly maxWaitMs?: number;
  readonly status: Status;
}

interface ListedRule {
  readonly parsed: ParsedDeviceRule;
  /** The object as JSON, or empty if it will never be saved. */
  readonly json: string;
}

/** The cluster's DeviceRules as last listed, kept current by one watch. */
export class DeviceRuleWatch implements RuleSource {
  /** Undefined until the objects have been listed, or restored from the disk. */
  #listed: (() => Iterable<ListedRule>) | undefined;
  /** Why the objects cannot be read; undefined while they can. */
  #problem: string | undefined;
  #running: AbortController | undefined;
  readonly #readableGauge: Gauge;
  readonly #skippedGauge: Gauge;

  constructor(private readonly parts: DeviceRuleWatchParts) {
    const { status } = parts;
    this.#readableGauge = status.gauge("device_rules_readable", "0 while the DeviceRules cannot be listed or watched.");
    this.#skippedGauge = status.gauge("device_rules_skipped", "DeviceRules that are bad, clash, or pass a limit.");
  }

  async follow({ deviceRules }: Settings, onChange: () => void, stopped: AbortSignal): Promise<void> {
    const { modes, saved, status, maxWaitMs = 3000 } = this.parts;
    if (!modes.includes(deviceRules)) {
      this.#running?.abort();
      this.#running = undefined;
      this.#skippedGauge.set(0);
      this.#readableGauge.set(1);
      status.setProblem("device-rules", undefined);
      saved?.remove();
    } else if (!this.#running) {
      this.#running = new AbortController();
      const signal = AbortSignal.any([stopped, this.#running.signal]);
      const restored = saved?.load()?.map((object) => this.#keep(object));
      this.#listed = restored && (() => restored);
      this.#problem = describeProblem("the API server has not listed them yet");
      const firstTry = new Promise<void>((resolve) => {
        const notify = (): void => {
          resolve();
          onChange();
        };
        void this.#watch(notify, signal);
      });
      await Promise.race([firstTry, sleep(maxWaitMs, undefined, { signal }).catch(() => {})]);
    }
  }

  addTo(file: Config): Config {
    if (!this.#running) return file;
    const { saved, status } = this.parts;
    const listed = [...(this.#listed?.() ?? [])];
    const { config, accepted, problems, warnings } = withDeviceRules(
      file,
      listed.map(({ parsed }) => parsed),
    );
    status.logOnce("device-rule-warnings", "warn", warnings);
    this.#skippedGauge.set(problems.filter(({ kind }) => kind !== "offer-ignored").length);
    this.#readableGauge.set(this.#problem ? 0 : 1);
    status.setProblem("device-rules", this.#problem);
    if (!this.#problem) {
      const inForce = new Set(accepted);
      saved?.save(listed.filter(({ parsed }) => inForce.has(parsed.name)).map(({ json }) => json));
      return config;
    }
    // Before the first list, an object may extend any catalog name that the file does not hand out.
    const certain = this.#listed ? config.labelling.rules.rules : file.ownRules;
    return { ...config, certainNames: new Set([...certain.map(({ name }) => name), ...namesHandedOut(file.offers)]) };
  }

  async #watch(notify: () => void, signal: AbortSignal): Promise<void> {
    const { connect, status } = this.parts;
    const onError = (error: unknown): void => {
      const isUndefined = error instanceof ApiError && error.status === 404;
      const problem = describeProblem(
        isUndefined ? "the cluster has no CustomResourceDefinition for them" : messageOf(error),
      );
      status.countError("api");
      status.logOnce("device-rules", "error", [problem]);
      // Each failed retry would otherwise cost a scan.
      if (problem === this.#problem) return;
      this.#problem = problem;
      notify();
    };
    const client = await connect().catch(onError);
    if (!client) return;
    const informer = new Informer<DeviceRuleObject, ListedRule>(client, {
      path: DEVICE_RULES_PATH,
      keyOf: ({ metadata }) => metadata.name,
      keep: (object) => this.#keep(object),
    });
    const onChange = (): void => {
      status.logOnce("device-rules", "error", []);
      this.#listed = () => informer.items.values();
      this.#problem = undefined;
      notify();
    };
    await informer.run({ onChange, onError }, signal);
  }

  #keep({ metadata: { name, creationTimestamp }, spec }: DeviceRuleObject): ListedRule {
    const object = { metadata: { name, creationTimestamp }, spec };
    const parsed = readDeviceRule(object);
    return { parsed, json: this.parts.saved && "entries" in parsed ? JSON.stringify(object) : "" };
  }
}

function describeProblem(cause: string): string {
  return `cannot read the DeviceRules, so the labels and offers that came from them stay: ${cause}`;
}
