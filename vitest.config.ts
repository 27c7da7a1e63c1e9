import { defineConfig } from "vitest/config";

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
          exclude: ["test/system/**", "test/matrix/**", "test/**/*.cluster.test.ts"],
          testTimeout: 60_000,
        },
      },
      {
        test: { name: "cluster", include: ["test/**/*.cluster.test.ts"], testTimeout: 120_000, hookTimeout: 180_000 },
      },
      ...["system", "matrix"].map((name) => ({
        test: {
          name,
          include: [`test/${name}/**/*.test.ts`],
          testTimeout: 600_000,
          hookTimeout: 900_000,
          fileParallelism: false,
        },
      })),
    ],
  },
});
