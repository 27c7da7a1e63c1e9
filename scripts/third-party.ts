import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Metafile } from "esbuild";
import { compareText } from "../agent/core/text/compare.ts";

export interface BundledPackage {
  readonly name: string;
  readonly version: string;
  readonly license: string;
  /** The text of its licence and notice files. */
  readonly notices: readonly string[];
}

const PACKAGE_FOLDER = /^.*node_modules[\\/](@[^\\/]+[\\/])?[^\\/]+/;
const COPYRIGHT_HEADER = /^\/\/ Copyright.*(\n\/\/.*)*/;
const NOTICE_FILE = /^(licen[cs]e|copying|notice)/i;

/** The packages of which the bundle holds some code, by the bundler's own list. `root` is where the bundler ran. */
export function bundledPackages({ outputs }: Metafile, root: string): BundledPackage[] {
  const files = Object.values(outputs)
    .flatMap(({ inputs }) => Object.entries(inputs))
    .flatMap(([file, { bytesInOutput }]) => (bytesInOutput > 0 ? [join(root, file)] : []));
  const folderOf = (file: string): string | undefined => PACKAGE_FOLDER.exec(file)?.[0];
  const folders = new Set(files.flatMap((file) => folderOf(file) ?? []));
  const packages = [...folders].map((folder) =>
    readPackage(
      folder,
      files.filter((file) => folderOf(file) === folder),
    ),
  );
  const byUrl = new Map(packages.map((each) => [packageUrl(each), each]));
  return [...byUrl.values()].sort((a, b) => compareText(a.name, b.name) || compareText(a.version, b.version));
}

function readPackage(folder: string, bundledFiles: readonly string[]): BundledPackage {
  const read = (file: string): string => readFileSync(join(folder, file), "utf8").trim();
  const { name, version, license, author } = JSON.parse(read("package.json"));
  if (typeof license !== "string") throw new Error(`${folder}/package.json names no licence, so it cannot be shipped`);
  const files = readdirSync(folder).filter((file) => NOTICE_FILE.test(file));
  if (files.length > 0) return { name, version, license, notices: files.sort().map(read) };
  // A package with no such file gives its terms at the head of each source file, or only names its author.
  const headers = bundledFiles.flatMap((file) => COPYRIGHT_HEADER.exec(readFileSync(file, "utf8"))?.[0] ?? []);
  const notices = headers.length > 0 ? [...new Set(headers)] : [`Copyright ${author?.name ?? author}`];
  return { name, version, license, notices };
}

export function thirdPartyNotices(packages: readonly BundledPackage[]): string {
  const heading =
    "hwlabel's bundle holds code of these packages. The native modules beside it carry their own licences.";
  const sections = packages.map(({ name, version, license, notices }) =>
    [`${name} ${version} (${license})`, ...notices].join("\n\n"),
  );
  return `${[heading, ...sections].join(`\n\n${"-".repeat(80)}\n\n`)}\n`;
}

/** A CycloneDX bill of materials: the bundled packages, and the native modules that are installed beside the bundle. */
export function billOfMaterials(packages: readonly BundledPackage[], root: string): object {
  const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  const component = (type: string, { name, version, license }: Component): object => ({
    ...{ type, name, version, purl: packageUrl({ name, version }) },
    ...(license && { licenses: [{ expression: license }] }),
  });
  const native = Object.entries<string>(manifest.optionalDependencies).map(([name, version]) => ({ name, version }));
  return {
    bomFormat: "CycloneDX",
    specVersion: "1.5",
    version: 1,
    metadata: { component: component("application", manifest) },
    components: [...packages, ...native].map((each) => component("library", each)),
  };
}

type Component = Pick<BundledPackage, "name" | "version"> & { readonly license?: string };

function packageUrl({ name, version }: Component): string {
  return `pkg:npm/${name.replace("@", "%40")}@${version}`;
}
