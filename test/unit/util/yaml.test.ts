import { expect, it } from 'vitest';
import { UsageError } from '../../../lib/util/errors.js';
import { parseYaml } from '../../../lib/util/yaml.js';

it('locates a key through aliases and merges, preferring its own', () => {
  const yaml = parseYaml('a: &a\n  x: 1\n  y: 1\nb:\n  <<: [*a]\n  y: 2\nc: *a\n', 'f');
  expect(yaml.value).toMatchObject({ b: { x: 1, y: 2 } });
  expect(yaml.locate(['b', 'x'])).toEqual({ line: 2, column: 3 });
  expect(yaml.locate(['b', 'y'])).toEqual({ line: 6, column: 3 });
  expect(yaml.locate(['c', 'y'])).toEqual({ line: 3, column: 3 });
  expect(yaml.locate(['b', 'absent'])).toEqual({ line: 4, column: 1 });
});

it('passes over empty documents', () => {
  expect(parseYaml('---\n# nothing\n---\na: 1\n---\n', 'f').value).toEqual({ a: 1 });
});

it('lets a thousand entries share one anchor', () => {
  const { value } = parseYaml(`- &a {x: 1}\n${'- <<: *a\n'.repeat(1000)}`, 'f');
  expect(value).toEqual(Array(1001).fill({ x: 1 }));
});

const doubling = (use: (alias: string) => string) =>
  [
    'k0: &k0 {x: 1}',
    ...Array.from({ length: 40 }, (_, i) => `k${i + 1}: &k${i + 1} ${use(`*k${i}`)}`),
  ].join('\n');

it.each([
  ['a second document', 'a: 1\n---\nb: 2', 'f:2:1: a second document'],
  ['a repeated key', 'a: 1\na: 2', 'f:2:1: the key "a" is given twice'],
  ['a tab', 'a:\n\tb: 1', 'f:2:1: a tab'],
  ['an unquoted wildcard', 'a: [*.example.com]', /f:1:5: .* in quotes/],
  ['an unquoted negation', 'a: !canary', /f:1:4: .* in quotes/],
  ['a Markdown fence', '```yaml\na: 1\n```', 'f:1:1: a Markdown fence'],
  ['a no-break space', 'a: 1\nb:\u00a02\nc: 3', 'f:2:3: a no-break space'],
  ['a no-break space after the only key', 'a:\n  - b:\u00a02', 'f:2:7: a no-break space'],
  ['a comment in the style of C', '// note\n{"a": 1,\n"b": 2}', 'f:1:1: a comment starts with #'],
  ['a template', 'a: {{ .Values.a }}', 'template'],
  ['a cycle', 'a: &a [*a]', 'inside the value'],
  ['a merge of text', 'a: {<<: b}', 'mappings only'],
  ['aliases that double', doubling((alias) => `[${alias}, ${alias}]`), 'expands to more than'],
  ['merges that double', doubling((alias) => `{<<: [${alias}, ${alias}]}`), 'expands to more than'],
  ['too many aliases', `- &a 1\n${'- *a\n'.repeat(5001)}`, 'more than 5000 aliases'],
  ['deep nesting', '['.repeat(100) + ']'.repeat(100), 'levels deep'],
  ['nesting past the stack', '['.repeat(20_000) + ']'.repeat(20_000), /^f:1:\d+: /],
])('refuses %s', (_, text, message) => expect(() => parseYaml(text, 'f')).toThrow(message));

it.each(['a: 1', '[,,]', 'a: 1\n---\nb: 2'])('leaves stack traces on after reading %j', (text) => {
  const before = Error.stackTraceLimit;
  try {
    parseYaml(text, 'f');
  } catch (error) {
    expect(error).toBeInstanceOf(UsageError);
  }
  expect(Error.stackTraceLimit).toBe(before);
});
