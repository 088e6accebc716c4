import { expect, it } from 'vitest';
import { GUIDES, read, scriptsIn, sectionsOf } from './manual.js';

const FOLLOWERS = [
  'test/node/guides.test.ts',
  'test/node/guides-running.test.ts',
  'test/full/cert-manager/crds.test.ts',
  'test/integration/certificates/leak.test.ts',
];

it.each(GUIDES)('a test follows each section of %s that has commands', (page) => {
  const tests = FOLLOWERS.map(read).join();
  const unfollowed = [...sectionsOf(read(page))]
    .filter(([, section]) => scriptsIn(section).length > 0)
    .map(([anchor]) => `'${page}#${anchor}'`)
    .filter((link) => !tests.includes(link));
  expect(unfollowed).toEqual([]);
});
