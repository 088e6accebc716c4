import type { Config } from '../../lib/config/config.js';
import type { Focus } from '../../lib/job/operation.js';
import { idOf } from '../../lib/kube/api.js';
import {
  certificateNamed,
  type NamedCertificate,
  unknownName,
} from '../../lib/sweep/job-config.js';
import type { Selector } from '../../lib/util/selector.js';
import { qualified } from './narrowing.js';

/** What the NAME of `status` stands for. */
export interface Subject {
  readonly name: string;
  /** Omitted: it may be a webhook's, which only the clusters can tell. */
  readonly focus?: Focus;
  readonly clusterSelector?: Selector | undefined;
}

/** A bundle also answers to `bundle/NAME`, as in the table, since a certificate may share its name. */
export function subjectNamed(config: Config, asked: string, namespace?: string): Subject {
  const { trustBundles = [] } = config;
  const bundle = trustBundles.find(({ name }) => asked === name || asked === `bundle/${name}`);
  const isListed = bundle !== undefined || config.certificates.some(({ name }) => name === asked);
  if (!isListed && asked.includes('.') && !asked.includes('/')) return { name: asked };
  const certificate =
    certificateFor(config, asked) ??
    (bundle ? undefined : certificateFor(config, qualified(asked, namespace)));
  if (certificate && asked !== `bundle/${bundle?.name ?? ''}`)
    return { ...certificate, focus: { kind: 'certificate', name: certificate.name } };
  if (bundle) {
    const { name, clusterSelector } = bundle;
    return { name: `bundle/${name}`, clusterSelector, focus: { kind: 'bundle', name } };
  }
  const names = trustBundles.flatMap(({ name }) => [`bundle/${name}`, name]);
  throw unknownName(config, 'certificate or trust bundle', asked, names);
}

/** A listed certificate also answers to `NAMESPACE/SERVICE`, as in `scan`, if no other has that Service. */
function certificateFor(config: Config, name: string): NamedCertificate | undefined {
  const [serving, another] = config.certificates.filter(({ services }) =>
    services.map(idOf).includes(name),
  );
  // Where a selector confines it, that name may be a found certificate's in the other clusters.
  const isEverywhere = serving && !serving.clusterSelector?.length;
  if (isEverywhere && !config.certManager) return serving;
  return certificateNamed(config, name) ?? (another ? undefined : serving);
}
