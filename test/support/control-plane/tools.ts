import { accessSync, constants, statSync } from "node:fs";
import { basename, delimiter, join, resolve } from "node:path";
import { cacheDir, cached, showProgress } from "./cache.ts";
import { ENVTEST_TOOLS, ENVTEST_VERSION, envtestRelease, installEnvtest } from "./envtest.ts";
import { run } from "./run.ts";

/** `npm run test:matrix` sets the variable, to run some of the system tests on older releases. */
export const KUBERNETES_VERSION = process.env.TEST_KUBERNETES_VERSION ?? "1.34.3";

const KUBERNETES = [`kubernetes-server=${KUBERNETES_VERSION}`, `kubernetes-client=${KUBERNETES_VERSION}`];
const CONDA_PACKAGES = {
  etcd: ["etcd=3.4.16"],
  kubectl: KUBERNETES,
  kubelet: KUBERNETES,
  "kube-apiserver": KUBERNETES,
  "kube-controller-manager": KUBERNETES,
  "kube-scheduler": KUBERNETES,
  helm: ["kubernetes-helm=4.2.0"],
  actionlint: ["actionlint=1.7.12"],
};

export type Tool = keyof typeof CONDA_PACKAGES;
export const TOOLS = Object.keys(CONDA_PACKAGES) as Tool[];

const THIS_MACHINE = {
  env: process.env,
  cache: cacheDir,
  envtest: envtestRelease(process.platform, process.arch),
  progress: showProgress,
};

/** The path of a program: from KUBEBUILDER_ASSETS, PATH or the cache, else from conda-forge, else from envtest. */
export async function findTool(name: Tool, { env, cache, envtest, progress } = THIS_MACHINE) {
  const packages = CONDA_PACKAGES[name];
  const condaDir = join(cache, packages[0].replace("=", "-"));
  const envtestDir = join(cache, `envtest-${ENVTEST_VERSION}`);
  const searched = [env.KUBEBUILDER_ASSETS, env.PATH, join(condaDir, "bin"), join(envtestDir, "bin")];
  const present = which(name, searched.join(delimiter));
  if (present) return present;

  const installers: (() => Promise<string>)[] = [];
  const conda = ["micromamba", "mamba", "conda"].map((client) => which(client, env.PATH)).find(Boolean);
  if (conda) {
    const create = ["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", ...packages];
    installers.push(() =>
      cached(condaDir, (draft) => {
        progress(`Installing ${packages.join(" and ")} from conda-forge with ${basename(conda)}, into ${condaDir}`);
        return withTicks(run(conda, [...create, "--prefix", draft], { env }), progress);
      }),
    );
  }
  if (envtest && ENVTEST_TOOLS.includes(name)) {
    installers.push(() => cached(envtestDir, (draft) => installEnvtest(envtest, draft, progress)));
  }

  const problems: string[] = [];
  for (const install of installers) {
    try {
      const dir = await install();
      const installed = which(name, join(dir, "bin"));
      if (installed) return installed;
      problems.push(`${dir} holds no ${name}; delete that folder to install it afresh`);
    } catch (error) {
      problems.push((error as Error).message);
    }
  }
  const viaConda = conda ? "" : `, or install micromamba, which then gets ${packages[0]} from conda-forge`;
  const remedy = `${name} is missing: put it on PATH or in the folder that KUBEBUILDER_ASSETS names${viaConda}`;
  throw new Error([remedy, ...problems].join("\n  "));
}

export function which(name: string, path = process.env.PATH ?? "") {
  const folders = path.split(delimiter).filter(Boolean);
  return folders.map((folder) => resolve(folder, name)).find(isProgram);
}

function isProgram(path: string) {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

function withTicks<T>(work: Promise<T>, progress: (message: string) => void) {
  let seconds = 0;
  const timer = setInterval(() => {
    seconds += 10;
    progress(`  still installing after ${seconds} s`);
  }, 10_000);
  return work.finally(() => clearInterval(timer));
}
