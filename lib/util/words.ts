import { distance } from 'fastest-levenshtein';

const LONGEST = 600;

/** A name from a cluster, fit for a sentence. Any valid one is shorter than the cut. */
export function brief(text: string): string {
  const line = text.slice(0, LONGEST).replace(/\s/g, ' ');
  return text.length > LONGEST ? `${line}…` : line;
}

/** The first few for a message, each once: `a, b and 3 more`. */
export function listOf(items: readonly string[], shown = 4): string {
  const distinct = [...new Set(items)];
  const more = distinct.length - shown;
  return distinct.slice(0, shown).map(brief).join(', ') + (more > 0 ? ` and ${more} more` : '');
}

/** Quotes a word for a command that we print for someone to paste into a POSIX shell. */
export function shellQuote(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

const MOST_LISTED = 20;

/** What to tell someone who wrote `word` and had these choices: the likely one, else all. */
export function suggest(word: string, choices: readonly string[]): string {
  const typed = word.toLowerCase().slice(0, 100);
  const [best] = choices
    .map((choice) => ({ choice, edits: distance(typed, choice.toLowerCase()) }))
    .filter(
      ({ choice, edits }) =>
        edits <= Math.max(1, Math.ceil(typed.length / 3)) || typed.startsWith(choice.toLowerCase()),
    )
    .sort((a, b) => a.edits - b.edits);
  if (best) return `did you mean "${best.choice}"?`;
  if (choices.length === 0) return 'there are none';
  const rest = choices.length > MOST_LISTED ? ', ...' : '';
  return `choose from ${choices.slice(0, MOST_LISTED).join(', ')}${rest}`;
}

/** Keeps line breaks, and drops whatever could move the cursor or reorder what is shown. */
export function printable(text: string): string {
  return text.replaceAll('\t', ' ').replace(/(?!\n)[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu, '');
}

export function oneLine(text: string): string {
  return printable(text).replaceAll('\n', ' ');
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
