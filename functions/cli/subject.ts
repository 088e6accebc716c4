import type { Config } from '../../lib/config/config.js';
import type { Focus } from '../../lib/job/operation.js';
import { certificateNamed, unknownName } from '../../lib/sweep/job-config.js';
import type { Selector } from '../../lib/util/selector.js';

/** What the NAME of `status` stands for. */
export interface Subject {
  readonly name: string;
  readonly focus: Focus;
  readonly clusterSelector?: Selector | undefined;
}

/** A bundle also answers to `bundle/NAME`, as in the table, since a certificate may share its name. */
export function subjectNamed(config: Config, asked: string): Subject {
  const { trustBundles = [] } = config;
  const bundle = trustBundles.find(({ name }) => asked === name || asked === `bundle/${name}`);
  const certificate = certificateNamed(config, asked);
  if (certificate && asked !== `bundle/${bundle?.name ?? ''}`)
    return { ...certificate, focus: { kind: 'certificate', name: asked } };
  if (bundle) {
    const { name, clusterSelector } = bundle;
    return { name: `bundle/${name}`, clusterSelector, focus: { kind: 'bundle', name } };
  }
  const names = trustBundles.flatMap(({ name }) => [`bundle/${name}`, name]);
  throw unknownName(config, 'certificate or trust bundle', asked, names);
}
