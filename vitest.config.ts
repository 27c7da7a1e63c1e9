import { defineConfig } from "vitest/config";

// An emulated guest keeps about one core busy, so two files run at a time, and after the quicker projects.
const SLOW = { testTimeout: 600_000, hookTimeout: 900_000, maxWorkers: 2, sequence: { groupOrder: 1 } };
const MODEL_TESTS = "test/**/model.test.ts";

export default defineConfig({
  test: {
    globalSetup: "test/support/build-once.ts",
    // Most tests wait on other processes, so this is more than a small machine has cores.
    maxWorkers: 3,
    projects: [
      {
        test: {
          name: "unit",
          include: ["test/**/*.test.ts"],
          exclude: ["test/system/**", "test/matrix/**", "test/**/*.cluster.test.ts", MODEL_TESTS],
          testTimeout: 60_000,
          // No test mocks a module, so the files can share a worker and its imports.
          isolate: false,
        },
      },
      { test: { name: "model", include: [MODEL_TESTS], testTimeout: 60_000 } },
      {
        test: { name: "cluster", include: ["test/**/*.cluster.test.ts"], testTimeout: 120_000, hookTimeout: 180_000 },
      },
      { test: { ...SLOW, name: "system", include: ["test/system/**/*.test.ts"] } },
      { test: { ...SLOW, name: "matrix", include: ["test/matrix/*.test.ts"] } },
      ...["1.30.3", "1.32.3"].map((version) => ({
        test: {
          ...SLOW,
          name: `matrix-${version}`,
          env: { TEST_KUBERNETES_VERSION: version },
          include: ["test/matrix/kubernetes/*.test.ts", "test/system/{chart-agent,follow}.test.ts"],
        },
      })),
    ],
  },
});
