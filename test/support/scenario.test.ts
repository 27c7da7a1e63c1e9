import { expect } from "vitest";
import { scenario } from "./scenario.ts";

scenario("a step that fails is named in its error", async (step) => {
  await expect(step("plug a stick", () => Promise.reject(new Error("no tty")))).rejects.toThrow(
    'in the step "plug a stick": no tty',
  );
});
