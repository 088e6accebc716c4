/** The first few for a message, each once: `a, b and 3 more`. */
export function listOf(items: readonly string[], shown = 4): string {
  const distinct = [...new Set(items)];
  const more = distinct.length - shown;
  return distinct.slice(0, shown).join(', ') + (more > 0 ? ` and ${more} more` : '');
}
