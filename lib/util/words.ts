import { distance } from 'fastest-levenshtein';

const LONGEST = 600;
const LONGEST_LINE = 1500;
/** What could move the cursor, reorder what is shown, or hide. Some scripts need the two joiners. */
const UNPRINTABLE = /(?![\n\u200c\u200d])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/** Writes each unprintable character as JSON would escape it: `\u001b`. Line breaks stay. */
export function escaped(text: string): string {
  return text.replace(UNPRINTABLE, (character) =>
    character.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`),
  );
}

/** Leaves out the middle of a long text, since a message has its place first and its cause last. */
function shortened(text: string, longest: number): string {
  if (text.length <= longest) return text;
  const half = Math.floor((longest - 1) / 2);
  return `${text.slice(0, half)}…${text.slice(-half)}`.replace(/\p{Cs}/gu, '');
}

/** Text that quotes any input, as one short line with nothing that a terminal would act on. */
export function sanitised(text: string): string {
  // Cut first too, as an escape takes six characters.
  const line = oneLine(shortened(text.trim(), LONGEST_LINE).replace(/(\r?\n)+/g, ' '));
  return shortened(
    line.replace(/\S+/g, (word) => shortened(word, LONGEST)),
    LONGEST_LINE,
  );
}

/** A name from a cluster, fit for a sentence. Any valid one is shorter than the cut. */
export function brief(text: string): string {
  const line = oneLine(text.slice(0, LONGEST));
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

export function printable(text: string): string {
  return escaped(text.replaceAll('\t', ' '));
}

export function oneLine(text: string): string {
  return printable(text).replaceAll('\n', ' ');
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
