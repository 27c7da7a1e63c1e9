import { FILE_KINDS, type FileKind } from "../devices/file-kinds.ts";
import {
  choice,
  converted,
  count,
  listOf,
  optional,
  record,
  type Schema,
  withSchema,
  word,
  wordsOf,
} from "./schema.ts";
import { messageAt, mistake, type Placed, placedAt, unexpected } from "./value.ts";
import { NAME, orItsName } from "./words.ts";

/** A name whose devices pods may ask for. */
export interface Offer {
  readonly name: string;
  /** How many may hold each device at once. */
  readonly shares: number;
  /** A further path in the container. */
  readonly path?: string;
  /** Undefined for the default kinds. */
  readonly files?: readonly FileKind[];
  /** Names whose devices every holder gets too. Those devices are its companions: shared, and not counted. */
  readonly with?: readonly string[];
  /** Set on a DeviceRule's offer, which gives only the files that devices/file-kinds.ts allows it. */
  readonly restricted?: boolean;
}

export const MAX_SHARES = 1000;
export const MAX_OFFERS = 100;
const MAX_COMPANION_NAMES = 32;

/** The name as the first part of a DeviceClass's name. No two offers share one. */
export function dnsLabelOf(name: string): string {
  return name.toLowerCase().replaceAll("_", "-");
}

const RUNTIME_FILES = "null|zero|full|random|urandom|tty|console|ptmx|core|stdin|stdout|stderr|termination-log";
const KEPT_FOLDERS = "pts|shm|mqueue|fd|hwlabel|bus/usb";
const FOLDERS_OF_FILES = "bus|serial|serial/by-id|dri|dri/by-path|snd|dvb|accel|input";
const TAKEN_PATH = `^/dev/(?:(?:${RUNTIME_FILES}|${KEPT_FOLDERS})(?:/|$)|(?:${FOLDERS_OF_FILES})$)`;

const PATH = converted(
  withSchema(word("a path below /dev, such as /dev/ttyUSB0", "/dev(?:/\\w[\\w.:,+@=#-]*)+", { maxLength: 255 }), {
    not: { pattern: TAKEN_PATH },
  }),
  (path, value) => {
    if (!new RegExp(TAKEN_PATH).test(path)) return path;
    throw unexpected(value, "a path that is free in a container", ", which the runtime or hwlabel needs");
  },
);

const OFFER = converted(
  orItsName(
    record(
      "a name, or a map with a name",
      {
        name: NAME,
        shares: optional(count(MAX_SHARES), "How many may hold each device at once."),
        path: optional(PATH, "A further path in the container."),
        files: optional(wordsOf(choice(FILE_KINDS), { notEmpty: true }), "Only these kinds of file."),
        with: optional(wordsOf(NAME, { most: MAX_COMPANION_NAMES }), "Names whose devices every holder gets too."),
      },
      { name: "an offer needs a name" },
    ),
  ),
  (offer, value) => placedAt<Offer>({ ...offer, shares: offer.shares ?? 1 }, value),
);

export const OFFERS: Schema<Placed<Offer>[]> = converted(listOf(OFFER, { most: MAX_OFFERS }), (offers) => {
  for (const offer of offers) {
    const first = offers.find(({ item }) => dnsLabelOf(item.name) === dnsLabelOf(offer.item.name)) ?? offer;
    if (first === offer) continue;
    const alike =
      first.item.name === offer.item.name ? "" : `, and a DeviceClass cannot tell ${offer.item.name} from it`;
    throw mistake(offer, `${first.item.name} is offered at ${first.origin} already${alike}`);
  }
  return offers;
});

/** The names in `with`, for the check that a rule gives each. Throws if one is offered itself. */
export function companionNames(offers: readonly Placed<Offer>[]): Placed<{ readonly name: string }>[] {
  return offers.flatMap((offer) =>
    (offer.item.with ?? []).map((name) => {
      const placed = placedAt({ name }, { origin: offer.origin, path: `${offer.path}.with` });
      const offered = offers.find(({ item }) => item.name === name);
      if (offered) throw mistake(placed, `${name} is itself offered at ${offered.origin}, so it cannot be in a with`);
      return placed;
    }),
  );
}

/** Two apps may each want /dev/ttyUSB0, so this is no mistake. */
export function sharedPathWarnings(offers: readonly Placed<Offer>[]): string[] {
  return offers.flatMap((offer) => {
    const { path } = offer.item;
    const first = offers.find(({ item }) => path !== undefined && item.path === path) ?? offer;
    const risk = `${first.item.name} has the path ${path} too; a container that asks for both finds only one there`;
    return first === offer ? [] : [messageAt(offer, risk)];
  });
}
