import fc from 'fast-check';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { formatData } from '../../../lib/report/data.js';

it("YAML holds the JSON's data for a reader of either version, and nothing that a terminal obeys", () => {
  const text = fc.oneof(
    fc.string({ unit: fc.constantFrom(...'a-:#"\' \t\n\r\u0085\u2028\u202e\x1b\x7f') }),
    fc.constantFrom('no', '0123', '1e3', '2027-01-10T09:30:00Z', '~'),
  );
  const property = fc.property(fc.array(text), (names) => {
    const data = { results: [{ names, absent: undefined, notAfter: null }] };
    const yaml = formatData(data, 'yaml');
    for (const version of ['1.1', '1.2'] as const)
      expect(parse(yaml, { version })).toStrictEqual(JSON.parse(formatData(data)));
    expect(yaml.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\p{Cf}\p{Zl}]/u);
  });
  fc.assert(property, { seed: 1 });
});
