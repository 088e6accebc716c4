import { distance } from 'fastest-levenshtein';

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
