import { Document, visit } from 'yaml';
import { escaped } from './words.js';

/** YAML that has nothing a terminal would act on, and that means the same to a reader of 1.1. */
export function printYaml(value: unknown): string {
  const document = new Document(value, { aliasDuplicateObjects: false, compat: 'yaml-1.1' });
  // An escape means the character itself only between double quotes.
  visit(document, {
    Scalar(_, node) {
      const text = String(node.value);
      if (escaped(text) !== text || text.includes('\n')) node.type = 'QUOTE_DOUBLE';
    },
  });
  return escaped(document.toString({ lineWidth: 0, doubleQuotedAsJSON: true }));
}
