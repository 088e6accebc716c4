import { existsSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { type ReasonEntry, REASONS } from '../../../lib/job/reasons.js';
import { PAGES, prose, read, sectionsOf } from './manual.js';

interface Link {
  readonly file: string;
  readonly anchor?: string;
}

function linksOf(page: string): Link[] {
  return [...prose(read(page)).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].map(
    ([, path, anchor]) => ({ file: path ? join(dirname(page), path) : page, anchor }),
  );
}

const anchorsOf = (page: string): string[] => [
  ...sectionsOf(read(page)).keys(),
  ...(read(page).match(/(?<=<a id=")[^"]+/g) ?? []),
];

const isBroken = ({ file, anchor }: Link): boolean =>
  !existsSync(file) || Boolean(anchor && !anchorsOf(file).includes(anchor));

it.each([...PAGES, 'CHANGELOG.md'])('every relative link and anchor in %s resolves', (page) => {
  expect(linksOf(page).filter(isBroken)).toEqual([]);
});

it('the README links every page', () => {
  const linked = linksOf('README.md').map(({ file }) => file);
  expect(PAGES.filter((page) => ![...linked, 'README.md'].includes(page))).toEqual([]);
});

it("each alert's link leads to its own row, or to that of any reason it may have", () => {
  const reasons = Object.entries<ReasonEntry>(REASONS).flatMap(([name, { state }]) =>
    state ? name.toLowerCase() : [],
  );
  const alerts = readdirSync('infra/alerts')
    .filter((name) => !name.includes('.test.'))
    .flatMap((name) => parse(read(`infra/alerts/${name}`)).groups)
    .flatMap(({ rules }) => rules.filter(({ alert }) => alert));
  expect(alerts.length).toBeGreaterThan(20);

  const reference = read('docs/reference/metrics.md');
  for (const { alert, labels, annotations } of alerts) {
    const [, path, anchor] = /^{{.*?}}\/(\S+?)#(.+)/.exec(annotations.runbook_url) ?? [];
    const file = `docs/${path}`;
    const row = new RegExp(`^\\| \`${alert}\` +\\| ${labels.severity} `, 'm');
    expect(reference).toMatch(row);
    if (anchor?.includes('"reason" | toLower'))
      expect(anchorsOf(file)).toEqual(expect.arrayContaining(reasons));
    else expect(sectionsOf(read(file)).get(anchor ?? '')).toMatch(row);
  }
});
