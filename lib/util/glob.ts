/**
 * Matches whole cluster names with `*` and `?`. A name is not a path: an EKS context is an ARN,
 * and `*` has to cross its slashes and colons.
 */
export function globMatcher(globs: readonly string[]): (name: string) => boolean {
  const patterns = globs.map(patternOf);
  return (name) => patterns.some((pattern) => pattern.test(name));
}

function patternOf(glob: string): RegExp {
  const escaped = glob.replace(/[$()+.[\\\]^{|}]/g, '\\$&').replaceAll('?', '.');
  const [first = '', ...parts] = escaped.split(/\*+/);
  const last = parts.pop();
  // A part's earliest match is always the best, and a lookahead is never tried again. With a plain
  // `.*` for each star, the time would grow with the name's length to the power of their number.
  const middle = parts.map((part, index) => `(?=(.*?${part}))\\${index + 1}`).join('');
  return new RegExp(`^${first}${middle}${last === undefined ? '' : `.*${last}`}$`, 'su');
}
