import { expect, test } from "vitest";
import { diagnose } from "../../../agent/cli/why/diagnose.ts";
import { clusterOf, pod } from "../../core/scheduling/objects.ts";

export const SAID = "0/1 nodes are available: 1 Insufficient cpu.";
export const waiting = (spec) =>
  pod("p", undefined, { ...spec, status: { ...spec.status, conditions: [{ type: "PodScheduled", message: SAID }] } });

function explains(_, subject, objects, causes, words, unread?: string[]) {
  const found = diagnose(subject, clusterOf([subject, ...objects], unread));
  expect(found.map(({ cause }) => cause)).toEqual(causes);
  const text = found.flatMap(({ message, remedy }) => [message, remedy ?? []].flat()).join("\n");
  for (const each of [words].flat()) expect(text).toContain(each);
}

/** Each row has a title, a pod, the other objects, the causes found, words that are said, and any unread kinds. */
export const table = (rows) => test.each(rows.map((row) => [...row, undefined]))("%s", explains);
