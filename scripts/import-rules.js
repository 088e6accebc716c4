// Two ESLint rules about lib/. Both count imports of types, which the usual plugins pass over.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, relative, resolve, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import ts from 'typescript';

const ROOT = fileURLToPath(new URL('..', import.meta.url));

/** The files of this project that the text imports, and where it does so. */
function importsOf(file, text) {
  return ts
    .preProcessFile(text)
    .importedFiles.filter(({ fileName }) => fileName.startsWith('.'))
    .map(({ fileName, pos }) => ({
      target: resolve(dirname(file), fileName).replace(/\.js$/, '.ts'),
      pos,
    }));
}

const known = new Map();
function targetsOf(file) {
  const text = existsSync(file) ? readFileSync(file, 'utf8') : '';
  if (known.get(file)?.text !== text) known.set(file, { text, imports: importsOf(file, text) });
  return known.get(file).imports.map(({ target }) => target);
}

function pathBetween(from, to, seen) {
  if (from === to) return [to];
  if (seen.has(from)) return undefined;
  seen.add(from);
  for (const next of targetsOf(from)) {
    const rest = pathBetween(next, to, seen);
    if (rest) return [from, ...rest];
  }
  return undefined;
}

/** `faultFinder` is given a file, and returns what says why an import of it is wrong, if it is. */
function rule(faultFinder) {
  return {
    create: ({ filename, sourceCode, report }) => ({
      Program() {
        const faultOf = faultFinder(filename);
        for (const { target, pos } of importsOf(filename, sourceCode.text)) {
          const message = faultOf(target);
          if (message) report({ loc: sourceCode.getLocFromIndex(pos), message });
        }
      },
    }),
  };
}

export function importRules(tiers) {
  const folderOf = (file) => {
    const [top, folder] = relative(ROOT, file).split(sep);
    return top === 'lib' ? folder : top;
  };
  const direction = (file) => (target) => {
    const [own, other] = [file, target].map(folderOf);
    const depth = tiers.findIndex((tier) => tier.includes(own));
    const allowed = tiers.slice(0, depth).flat();
    if (depth < 0 || own === other || allowed.includes(other)) return undefined;
    return `lib/${own} may import only from: ${allowed.join(', ') || 'itself'}.`;
  };
  const circle = (file) => {
    const seen = new Set();
    return (target) => {
      const path = pathBetween(target, file, seen);
      return (
        path &&
        `This import comes back here: ${path.map((each) => relative(ROOT, each)).join(' > ')}.`
      );
    };
  };
  return { rules: { direction: rule(direction), 'no-circle': rule(circle) } };
}
