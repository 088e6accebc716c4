import type { Config } from '../../lib/config/config.js';
import type { Focus } from '../../lib/job/operation.js';
import { UsageError } from '../../lib/util/errors.js';
import type { Selector } from '../../lib/util/selector.js';
import { suggest } from '../../lib/util/words.js';

/** What the NAME of `status` stands for. */
export interface Subject {
  readonly name: string;
  readonly focus: Focus;
  readonly clusterSelector?: Selector | undefined;
}

/** A bundle also answers to `bundle/NAME`, as in the table, since a certificate may share its name. */
export function subjectNamed({ certificates, trustBundles = [] }: Config, asked: string): Subject {
  const known = [
    ...certificates.map(({ name, clusterSelector }): Subject => {
      return { name, clusterSelector, focus: { kind: 'certificate', name } };
    }),
    ...trustBundles.map(({ name, clusterSelector }): Subject => {
      return { name: `bundle/${name}`, clusterSelector, focus: { kind: 'bundle', name } };
    }),
  ];
  const subject = known.find(({ name }) => name === asked || name === `bundle/${asked}`);
  if (subject) return subject;
  const names = [...known, ...trustBundles].map(({ name }) => name);
  throw new UsageError(
    `no certificate or trust bundle is named "${asked}"; ${suggest(asked, names)}`,
  );
}
