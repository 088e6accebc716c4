import { CST, Lexer } from 'yaml';

/** The lexer's least indentation for the next line. The library has no option for it. */
const LEAST_INDENT = 'indentNext';
const MARKERS: readonly string[] = [CST.DOCUMENT, CST.FLOW_END, CST.SCALAR];
const NESTING = new Map([
  ['[', 1],
  ['{', 1],
  [']', -1],
  ['}', -1],
]);

/**
 * To kubectl's parser, indentation means nothing within quotes or brackets, and a document in
 * braces ends where they close.
 */
export function* lexAsKubectl(text: string): Generator<string> {
  const lexer = new Lexer();
  let [offset, depth, isBlock] = [0, 0, false];
  let outside: unknown;
  for (const lexeme of lexer.lex(text)) {
    yield lexeme;
    if (!MARKERS.includes(lexeme)) offset += lexeme.length;
    depth += NESTING.get(lexeme) ?? 0;
    isBlock ||= depth === 0 && lexeme === ':';
    if (depth === 0 && lexeme === '}' && !isBlock) return;
    // The lexer reads a quoted value in one step, so it has to be told beforehand.
    if (depth > 0 || (/["']/.test(text.charAt(offset)) && /^[ \t]+$/.test(lexeme))) {
      outside ??= Reflect.get(lexer, LEAST_INDENT);
      Reflect.set(lexer, LEAST_INDENT, 0);
    } else if (outside !== undefined) {
      Reflect.set(lexer, LEAST_INDENT, outside);
      outside = undefined;
    }
  }
}
