import { Composer, CST, type Document, Lexer, Parser } from "yaml";

export type CstCollection = CST.BlockMap | CST.BlockSequence | CST.FlowCollection;

export interface YamlBatch {
  readonly document: Document.Parsed;
  /** Set if the document holds only some items of this list or map. Its last ones come in a node with this `srcToken`. */
  readonly partOf?: CstCollection;
}

export interface Batching {
  /** How many lexemes to read between batches. */
  readonly lexemes: number;
  /** Whether the token at an offset stands for an alias, though it may have been parsed as a scalar. */
  readonly isAliasAt: (offset: number) => boolean;
  /** Hears how deep the parser is and where, after each lexeme. */
  readonly onDepth: (depth: number, offset: number) => void;
}

// The library's check for duplicate keys compares every pair of them, and knows no aliases.
const OPTIONS = { schema: "failsafe", uniqueKeys: false, keepSourceTokens: true };

/**
 * The documents of a text, in the order of the text. The library's tokens and nodes for a whole file take hundreds of
 * times its size, so the finished items of each open list or map are taken from the parser and handed on early.
 */
export function* composeInBatches(text: string, { lexemes, isAliasAt, onDepth }: Batching): Generator<YamlBatch> {
  const parser = new Parser();
  const composer = new Composer(OPTIONS);
  function* composed(tokens: Iterable<CST.Token>): Generator<YamlBatch> {
    for (const token of tokens) {
      for (const document of composer.next(token)) yield { document };
      // The composer would gather every error first.
      if (token.type === "error") for (const document of composer.end(true)) yield { document };
    }
  }

  let count = 0;
  for (const lexeme of new Lexer().lex(text)) {
    yield* composed(parser.next(lexeme));
    onDepth(parser.stack.length, parser.offset);
    if (++count % lexemes !== 0 || parser.stack[0]?.type !== "document") continue;
    // The composer holds a document back until the next one has ended.
    for (const document of composer.end()) yield { document };
    yield* takeFinished(parser.stack, isAliasAt);
  }
  yield* composed(parser.end());
  for (const document of composer.end()) yield { document };
}

/** From the outside in, and only as far as no anchor or alias would be handed on out of its order. */
function* takeFinished(stack: readonly CST.Token[], isAliasAt: Batching["isAliasAt"]): Generator<YamlBatch> {
  for (const token of stack.filter(CST.isCollection)) {
    const items = token.items.splice(0, finishedCount(token, token === stack.at(-1)));
    if (items.length > 0) {
      const document = composeAlone({ ...token, items, end: [] } as CstCollection);
      yield { document, partOf: token };
      // What is left must read as a collection of its own.
      const comma = token.type === "flow-collection" ? token.items[0]?.start.shift() : undefined;
      token.offset = comma?.offset ?? document.contents?.range[1] ?? token.offset;
    }
    const [current, next] = token.items;
    const hasPlainKey = !current?.key || (CST.isScalar(current.key) && !isAliasAt(current.key.offset));
    const hasAnchoredKey = current?.key && current.start.some(({ type }) => type === "anchor");
    if (next || !hasPlainKey || hasAnchoredKey) return;
  }
}

function finishedCount({ type, items }: CstCollection, isInnermost: boolean): number {
  if (type === "flow-collection") {
    const lastAfterComma = items.findLastIndex(({ start }) => start[0]?.type === "comma");
    return Math.max(0, lastAfterComma);
  }
  // The parser may yet give a comment to the item before the last.
  return Math.max(0, items.length - (isInnermost ? 2 : 1));
}

function composeAlone(collection: CstCollection): Document.Parsed {
  const { offset } = collection;
  const parser = new Parser();
  parser.stack.push({ type: "document", offset, start: [] }, collection);
  // Only at the closing bracket does the parser tell a list's values from keys.
  const bracket = collection.type === "flow-collection" && (collection.start.source === "[" ? "]" : "}");
  const tokens = [...(bracket ? parser.next(bracket) : []), ...parser.end()];
  const [document] = new Composer(OPTIONS).compose(tokens, true);
  return document as Document.Parsed;
}
