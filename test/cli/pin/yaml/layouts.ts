import fc from "fast-check";
import { Document, isScalar, visit } from "yaml";

/** Ways to write the same data: each gives the text of a file. */
export const layouts = fc
  .record({
    form: fc.constantFrom("block", "block", "block", "mixed", "mixed", "flow", "json"),
    indent: fc.constantFrom(2, 3, 4),
    indentSeq: fc.boolean(),
    jsonIndent: fc.constantFrom("", "  ", "    ", "\t"),
    lineWidth: fc.constantFrom(0, 40, 80),
    singleQuote: fc.boolean(),
    crlf: fc.boolean(),
    finalNewline: fc.boolean(),
    header: fc.constantFrom("", "---\n", "# licence\n\n--- # first\n", "kind: Service\n---\n"),
    dice: fc.array(fc.nat(11), { minLength: 31, maxLength: 31 }),
  })
  .map((layout) => ({ ...layout, write: (data: unknown, adjust?) => write(data, { ...layout, adjust }) }));

function write(data: unknown, layout) {
  const text = layout.form === "json" ? `${JSON.stringify(data, null, layout.jsonIndent)}\n` : asYaml(data, layout);
  return (layout.finalNewline ? text : text.slice(0, -1)).replaceAll("\n", layout.crlf ? "\r\n" : "\n");
}

function asYaml(data: unknown, { form, dice, header, indent, indentSeq, lineWidth, singleQuote, adjust }) {
  const document = new Document(data, { version: "1.1" });
  adjust?.(document);
  let throws = 0;
  const roll = () => dice[throws++ % dice.length];
  visit(document, {
    Value(key, node, path) {
      const die = roll();
      if (!isScalar(node)) node.flow = form === "flow" || (form === "mixed" && path.length > 1 && die < 2);
      else if (key === "key" && die === 0) node.commentBefore = ` note ${throws}`;
      else if (key === "key" && die === 1) node.spaceBefore = true;
      else if (die === 0) node.comment = ` aside ${throws}`;
    },
  });
  // The writer's long form of a key, `? key`, is valid only with an indent of two.
  const simpleKeys = indent !== 2 || indentSeq;
  return header + document.toString({ directives: false, indent, indentSeq, lineWidth, singleQuote, simpleKeys });
}

export function isSubsequence(part: Iterable<string>, whole: Iterable<string>) {
  const rest = [...part].reverse();
  for (const item of whole) if (item === rest.at(-1)) rest.pop();
  return rest.length === 0;
}
