import { expect, test } from "vitest";
import { rule, run, term, usb } from "./rules.ts";

const onSerial = (expression, serial) =>
  run([rule("hit", term("usb.device", { serial: expression }))], [usb("0403:6001", { serial })]);

test.each([
  [{ op: "In", value: ["a", "b"] }, ["a", "b"], ["A", "ab", undefined]],
  [{ op: "NotIn", value: ["a"] }, ["b"], ["a", undefined]],
  [{ op: "InRegexp", value: ["^x", "b+"] }, ["xa", "abba"], ["ax", "B", undefined]],
  [{ op: "InRegexp", value: ["(?i)^[[:alpha:]]\\pN\\z"] }, ["A1"], ["A1x"]],
  [{ op: "Exists" }, ["a"], [undefined]],
  [{ op: "DoesNotExist" }, [undefined], ["a"]],
  [{ op: "" }, ["a", undefined], []],
  [{ op: "Gt", value: ["9"] }, ["10", "+10"], ["9", "-10", undefined]],
  [{ op: "Gt", value: ["9007199254740992"] }, ["9007199254740993"], ["9007199254740992"]],
  [{ op: "Ge", value: ["9"] }, ["9", "010"], ["8"]],
  [{ op: "Lt", value: ["9"] }, ["8"], ["9", undefined]],
  [{ op: "Le", value: ["9"] }, ["9"], ["10"]],
  [{ op: "GtLt", value: ["1", "3"] }, ["2"], ["1", "3"]],
  [{ op: "GeLe", value: ["1", "3"] }, ["1", "3"], ["0", "4"]],
  [{ op: "Ge", type: "version", value: ["1.10"] }, ["v1.10.0-rc1", "2"], ["1.9.9"]],
  [{ op: "IsTrue" }, ["true"], ["True", "false", undefined]],
  [{ op: "IsFalse" }, ["false"], ["true", undefined]],
  ["a", ["a"], ["b"]],
  [["a", "b"], ["b"], ["c"]],
  [{ op: "In", value: "a" }, ["a"], ["b"]],
  [null, ["a"], [undefined]],
])("%j holds for %j and not for %j", (expression, passing, failing) => {
  const results = [...passing, ...failing].map((serial) => onSerial(expression, serial));
  expect(results.map(({ labels }) => "hit" in labels)).toEqual([
    ...passing.map(() => true),
    ...failing.map(() => false),
  ]);
  expect(results.flatMap(({ warnings }) => warnings)).toEqual([]);
});

test.each([
  [{ op: "in", value: ["a"] }, 'unknown op "in"; did you mean "In"?'],
  [{ op: "Equals", value: ["a"] }, 'unknown op "Equals"; expected one of In, NotIn'],
  [{ value: ["a"] }, "a value needs an op"],
  [{ op: "In", values: ["a"] }, 'unknown field "values" in "serial"; did you mean "value"?'],
  [{ op: "NotIn" }, "NotIn takes at least one value, got none"],
  [{ op: "Exists", value: ["a"] }, "Exists takes no value, got 1"],
  [{ op: "GtLt", value: ["1"] }, "GtLt takes two values, got 1"],
  [{ op: "GtLt", value: ["2", "2"] }, "the first value must be less than the second"],
  [{ op: "Gt", value: ["0x10"] }, '"0x10" is not a decimal number'],
  [{ op: "Gt", value: ["9223372036854775808"] }, "is not a decimal number"],
  [{ op: "Gt", value: ["1"], type: "semver" }, 'unknown type "semver"'],
  [{ op: "InRegexp", value: ["(?=a)"] }, "is not valid RE2"],
  [{ op: "InRegexp", value: ["(a)\\1"] }, "is not valid RE2"],
  [{ op: "InRegexp", value: ["a{1000}".repeat(6)] }, "is too large"],
  [{ op: "InRegexp", value: ["a".repeat(1025)] }, "is over 1024 characters"],
  [{ op: "InRegexp", value: Array(300).fill("a{1000}") }, "is one too many"],
])("a wrong expression skips its rule and says why (%#)", (expression, reason) => {
  const { labels, warnings } = onSerial(expression, "a");
  expect(labels).toEqual({});
  expect(warnings).toEqual([expect.stringMatching(/^rules\.yaml:\d+: rule "hit": skipped: /)]);
  expect(warnings[0]).toContain(reason);
});

test("a pattern that would backtrack for ever gets its answer", () => {
  const pattern = { op: "InRegexp", value: ["^(a+)+$"] };
  expect(onSerial(pattern, `${"a".repeat(125)}!`).labels).toEqual({});
  expect(onSerial(pattern, "a".repeat(126)).labels).toEqual({ hit: "true" });
});

test("a value that is no number fails the rule, unless another expression has ruled its device out", () => {
  const devices = [usb("0403:6001", { serial: "7" }), usb("10c4:ea60", { serial: "abc", port: "1-2" })];
  const serial = { op: "Gt", value: ["5"] };
  const { labels, warnings } = run(
    [rule("all", term("usb.device", { serial })), rule("ftdi", term("usb.device", { serial, vendor: "0403" }))],
    devices,
  );
  expect(labels).toEqual({ ftdi: "true" });
  expect(warnings).toEqual(['rules.yaml:7: rule "all": failed: "abc" is not a decimal number']);
});
