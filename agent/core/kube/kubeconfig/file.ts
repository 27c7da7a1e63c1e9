import { randomUUID } from "node:crypto";
import {
  accessSync,
  chownSync,
  constants,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { type Document, isMap, LineCounter, parseDocument, type Scalar, visit, type YAMLMap } from "yaml";
import { decodeText, encodingProblem, withPlainSpacing } from "../../text/decode.ts";
import { codeOf, messageOf, UsageError } from "../../text/errors.ts";
import { asList, asMap, asText, isKubeconfigMap, type KubeconfigMap } from "./fields.ts";

// Some hold hundreds of clusters, each with its certificates.
const MAX_MIB = 32;

export function readKubeconfig(file: string): KubeconfigMap {
  const { content } = open(file);
  if (!isKubeconfigMap(content))
    throw new UsageError(`${file} is not a kubeconfig: expected clusters, users and contexts`);
  return content;
}

/** The `config` of a user's auth-provider as it is in the file now, where kubectl too keeps the tokens that it renews. */
export function readProviderConfig(file: string, user: string): KubeconfigMap {
  const entry = asList(readKubeconfig(file).users).find((entry) => isNamed(entry, user));
  return asMap(asMap(asMap(asMap(entry).user)["auth-provider"]).config);
}

/** Throws unless `saveProviderConfig` could do its work. */
export function checkSavable(file: string, user: string): void {
  for (const path of [file, dirname(realpathSync(file))]) accessSync(path, constants.W_OK);
  providerConfigIn(open(file), user);
}

/** Sets these fields and keeps the rest, comments too. */
export function saveProviderConfig(file: string, user: string, fields: Readonly<Record<string, string>>): void {
  const opened = open(file);
  const config = providerConfigIn(opened, user);
  for (const [name, value] of Object.entries(fields)) config.set(name, value);
  const { document } = opened;
  const isJson = isMap(document.contents) && document.contents.flow;
  replace(
    realpathSync(file),
    isJson ? `${JSON.stringify(document, null, 2)}\n` : document.toString({ lineWidth: 0, indentSeq: false }),
  );
}

function providerConfigIn({ document, content }: Opened, user: string): YAMLMap {
  const index = asList(asMap(content).users).findIndex((entry) => isNamed(entry, user));
  const config = document.getIn(["users", index, "user", "auth-provider", "config"]);
  if (isMap(config)) return config;
  throw new Error(`the auth-provider of "${user}" is behind a YAML alias, where new tokens cannot be saved`);
}

function replace(file: string, text: string): void {
  const { mode, uid, gid } = statSync(file);
  const draft = `${file}.${randomUUID()}`;
  try {
    writeFileSync(draft, text, { mode, flush: true });
    try {
      // Under sudo, the file must stay its owner's.
      chownSync(draft, uid, gid);
      renameSync(draft, file);
    } catch {
      // It is another user's, or mounted by itself into a container.
      writeFileSync(file, text);
    }
  } finally {
    rmSync(draft, { force: true });
  }
}

function isNamed(entry: unknown, name: string): boolean {
  return asText(asMap(entry).name) === name;
}

interface Opened {
  readonly document: Document;
  readonly content: unknown;
}

/** A name or a token such as 007, 12e3 or True is text. */
function keepSpelling(_key: unknown, scalar: Scalar): void {
  if (/^(number|boolean)$/.test(typeof scalar.value) && String(scalar.value) !== scalar.source)
    scalar.value = scalar.source;
}

function open(file: string): Opened {
  try {
    if (statSync(file).size > MAX_MIB * 2 ** 20) throw new Error(`it is larger than ${MAX_MIB} MiB`);
    const text = decodeText(readFileSync(file));
    const problem = encodingProblem(text);
    if (problem) throw new Error(problem);
    const lineCounter = new LineCounter();
    // A pretty error would quote the line, which may hold a token.
    const options = { lineCounter, prettyErrors: false, merge: true, uniqueKeys: false, logLevel: "silent" } as const;
    const document = parseDocument(withPlainSpacing(text), options);
    const [error] = document.errors;
    if (error)
      throw new Error(`line ${lineCounter.linePos(error.pos[0]).line}: not valid YAML or JSON: ${error.message}`);
    visit(document, { Scalar: keepSpelling });
    return { document, content: document.toJS({ maxAliasCount: 10_000 }) ?? {} };
  } catch (error) {
    const cause = codeOf(error) === "ENOENT" ? "no such file" : messageOf(error);
    throw new UsageError(`cannot read the kubeconfig ${file}: ${cause}; check --kubeconfig and KUBECONFIG`);
  }
}
