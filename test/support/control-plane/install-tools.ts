import { findTool, TOOLS } from "./tools.ts";

// Gets every program ahead of the tests, so that no test spends its time limit on a download.
for (const tool of TOOLS) {
  try {
    console.log(await findTool(tool));
  } catch (error) {
    console.error((error as Error).message);
    process.exitCode = 1;
  }
}
