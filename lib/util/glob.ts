export interface GlobOptions {
  /** Characters that no wildcard matches, such as the dots of a host name. */
  readonly separators?: RegExp;
  /** `?` stands for itself. */
  readonly starOnly?: boolean;
}

/**
 * Matches whole names with `*` and `?`. A name is not a path: an EKS context is an ARN, and
 * `*` crosses its slashes and colons unless they are given as separators.
 */
export function globMatcher(
  globs: readonly string[],
  { separators, starOnly = false }: GlobOptions = {},
): (name: string) => boolean {
  const kept = separators && new RegExp(`(${separators.source})`);
  const split = (text: string): string[] => (kept ? text.split(kept) : [text]);
  const patterns = globs.map((glob) => split(glob).map((part) => patternOf(part, starOnly)));
  return (name) => {
    const parts = split(name);
    return patterns.some(
      (pattern) =>
        pattern.length === parts.length &&
        pattern.every((each, index) => each.test(parts[index] ?? '')),
    );
  };
}

function patternOf(glob: string, starOnly: boolean): RegExp {
  const escaped = glob.replace(/[$()+.[\\\]^{|}]/g, '\\$&').replaceAll('?', starOnly ? '\\?' : '.');
  const [first = '', ...parts] = escaped.split(/\*+/);
  const last = parts.pop();
  // A part's earliest match is always the best, and a lookahead is never tried again. With a plain
  // `.*` for each star, the time would grow with the name's length to the power of their number.
  const middle = parts.map((part, index) => `(?=(.*?${part}))\\${index + 1}`).join('');
  return new RegExp(`^${first}${middle}${last === undefined ? '' : `.*${last}`}$`, 'su');
}

/** No `*` crosses a separator, so that `https://*.example.com` cannot end in another host's path. */
export function matchesParts(glob: string, text: string, separators: RegExp): boolean {
  return globMatcher([glob], { starOnly: true, separators })(text);
}
