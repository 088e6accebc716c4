/**
 * Matches whole cluster names with `*` and `?`. A name is not a path: an EKS context is an ARN,
 * and `*` has to cross its slashes and colons.
 */
export function globMatcher(globs: readonly string[]): (name: string) => boolean {
  const patterns = globs.map((glob) => {
    const escaped = glob.replace(/[$()+.[\\\]^{|}]/g, '\\$&');
    return new RegExp(`^${escaped.replaceAll('?', '.').replace(/\*+/g, '.*')}$`, 'su');
  });
  return (name) => patterns.some((pattern) => pattern.test(name));
}
