import { printable } from '../../util/words.js';

export interface Markup {
  readonly html: string;
}

type Part = string | number | undefined | Markup | readonly Markup[];

/** A template tag. Every string is escaped, for an element or a quoted attribute. */
export function markup(fixed: TemplateStringsArray, ...parts: Part[]): Markup {
  return { html: fixed.map((text, index) => text + render(parts[index])).join('') };
}

function render(part: Part = ''): string {
  if (typeof part !== 'object')
    return printable(String(part)).replace(/[&<>"']/g, (mark) => `&#${mark.charCodeAt(0)};`);
  return 'html' in part ? part.html : part.map(render).join('');
}
