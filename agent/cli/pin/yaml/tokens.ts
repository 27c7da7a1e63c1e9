import { CST, Lexer } from "yaml";

export interface Token {
  readonly source: string;
  readonly offset: number;
  /** Whether it is the text of a plain or a block scalar, whatever it looks like. */
  readonly isText: boolean;
}

/** The lexer's tokens, less the marks that it adds for the parser. */
export function* tokensOf(text: string): Generator<Token> {
  let offset = 0;
  let isText = false;
  for (const source of new Lexer().lex(text)) {
    const isMark: boolean = !isText && [CST.SCALAR, CST.DOCUMENT, CST.FLOW_END].includes(source);
    if (!isMark && source !== "") {
      yield { source, offset, isText };
      offset += source.length;
    }
    isText = isMark && source === CST.SCALAR;
  }
}
