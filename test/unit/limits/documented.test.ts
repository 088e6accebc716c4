import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

const read = (path: string) => readFileSync(new URL(`../../../${path}`, import.meta.url), 'utf8');
const UNITS: Record<string, number> = { KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30 };

/** Each row of the page, and the constant behind it. They are private, so the source is read. */
const CONSTANTS: Record<string, string> = {
  'The configuration file': 'config/load MAX_BYTES',
  "A kubeconfig, a file that it names, or a bundle's source file": 'util/text MAX_FILE_BYTES',
  'A file that holds an event token or key': 'events/tokens MAX_SECRET_BYTES',
  'The output of a credential plugin': 'kube/exec-plugin MAX_OUTPUT_BYTES',
  Tokens: 'util/yaml-syntax MAX_TOKENS',
  Aliases: 'util/yaml MAX_ALIASES',
  'Values in the configuration': 'config/load MAX_VALUES',
  'Values in a kubeconfig': 'util/yaml MAX_VALUES',
  'Levels of nesting': 'util/yaml-syntax MAX_DEPTH',
  'A reply from an API server': 'kube/session MAX_REPLY_BYTES',
  'Objects in a list': 'kube/client MAX_LIST_ITEMS',
  'Pages of a list': 'kube/client MAX_LIST_PAGES',
  'All the pages of a list together': 'kube/client MAX_LIST_BYTES',
  'One event of a watch': 'kube/watch MAX_EVENT_BYTES',
  'An incoming event, or a batch of them': 'events/function MAX_BODY_BYTES',
  'Certificates in a trust bundle, or in one of its sources': 'trust/read-pem MAX_CERTIFICATES',
  'A trust bundle, PEM and truststore together': 'trust/render MAX_BYTES',
  'A certificate signing request': 'csr/checks MAX_BYTES',
};

function valueOf(constant: string) {
  const [file, name] = constant.split(' ');
  const factors = new RegExp(`const ${name} = ([\\d_ *]+);`).exec(read(`lib/${file}.ts`))?.[1];
  return factors?.split('*').reduce((product, each) => product * +each.replaceAll('_', ''), 1);
}

test('the documented limits are those in the code', () => {
  const rows = read('docs/limits.md').matchAll(/^\| (.+?) +\| ([\d,]+)(?: (\wiB))? +\|/gm);
  const documented = [...rows].map(([, what, count = '', unit = '']) => [
    what,
    Number(count.replaceAll(',', '')) * (UNITS[unit] ?? 1),
  ]);
  const actual = Object.entries(CONSTANTS).map(([what, constant]) => [what, valueOf(constant)]);
  expect(documented).toEqual(actual);
});
