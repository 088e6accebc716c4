import fc from 'fast-check';
import { expect, it } from 'vitest';
import { UsageError } from '../../../lib/util/errors.js';
import { areDisjoint, matchesSelector, parseSelector } from '../../../lib/util/selector.js';

const labels = { env: 'prod', 'example.com/zone': 'a', size: '5', blank: '' };

it.each([
  ['', true],
  ['env=prod', true],
  ['env == prod', true],
  ['env=dev', false],
  ['env!=prod', false],
  ['tier!=edge', true],
  ['env in (dev, prod),example.com/zone', true],
  ['env notin (dev,prod)', false],
  ['tier notin (edge)', true],
  ['!env', false],
  ['! tier', true],
  ['size>4,size<6', true],
  ['size>5', false],
  ['env>1', false],
  ['blank=', true],
  ['tier=', false],
  ['constructor', false],
])('"%s" gives %s', (text, matches) =>
  expect(matchesSelector(parseSelector(text), labels)).toBe(matches),
);

it.each([
  'env=prod,',
  '=prod',
  'env: prod',
  'env=a b',
  'env in a',
  'env in (a',
  'a>b',
  '!a=b',
  'a=b=c',
  'a/b/c',
])('refuses "%s"', (text) => expect(() => parseSelector(text)).toThrow(UsageError));

it('calls two selectors disjoint exactly when no labels match both', () => {
  const tests = ['', '=x', '=y', '!=x', ' in (x,2)', ' notin (x,y)', '>1', '<2', '<4'];
  const requirement = fc.constantFrom(
    '!a',
    '!b',
    ...['a', 'b'].flatMap((key) => tests.map((test) => key + test)),
  );
  const selector = fc
    .array(requirement, { maxLength: 3 })
    .map((parts) => parseSelector(parts.join()));
  const values = [undefined, 'x', 'y', 'z', '0', '2', '9'];
  const everyLabelSet = values.flatMap((a) =>
    values.map((b) => ({ ...(a && { a }), ...(b && { b }) })),
  );
  fc.assert(
    fc.property(selector, selector, (first, second) => {
      const overlap = everyLabelSet.some((set) => matchesSelector([...first, ...second], set));
      expect(areDisjoint(first, second)).toBe(!overlap);
    }),
    { seed: 1, numRuns: 1000 },
  );
});
