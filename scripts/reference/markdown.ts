export const code = (text: string): string => `\`${text}\``;

/** For text that was written for a terminal or an editor, in which only backticks are markup. */
export function plain(text: string): string {
  return text.replace(/`[^`]*`|--[a-z][a-z-]*|[*<$]/g, (found) => {
    if (found.startsWith('--')) return code(found);
    return found.length > 1 ? found : `\\${found}`;
  });
}

export function table(heads: readonly string[], rows: readonly (readonly string[])[]): string {
  return [heads, heads.map(() => '---'), ...rows]
    .map((cells) => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`)
    .join('\n');
}
