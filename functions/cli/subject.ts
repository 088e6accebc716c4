import type { Fleet } from '../../lib/clusters/fleet.js';
import type { Config } from '../../lib/config/config.js';
import type { Focus } from '../../lib/job/operation.js';
import { asTyped, toDo } from '../../lib/job/remedy.js';
import type { Result } from '../../lib/job/result.js';
import { idOf } from '../../lib/kube/api.js';
import {
  certificateNamed,
  type NamedCertificate,
  unknownName,
} from '../../lib/sweep/job-config.js';
import { UsageError } from '../../lib/util/errors.js';
import type { Selector } from '../../lib/util/selector.js';
import { listOf, sanitised } from '../../lib/util/words.js';
import type { Host } from './command.js';
import { isAboutAll, qualified } from './narrowing.js';

/** What the NAME of `status` stands for. */
export interface Subject {
  readonly name: string;
  readonly focus: Focus;
  readonly clusterSelector?: Selector | undefined;
  /** It may be a webhook's. Only the results tell whose that is. */
  readonly isAlias?: true;
}

/** A bundle also answers to `bundle/NAME`, as in the table, since a certificate may share its name. */
export function subjectNamed(config: Config, asked: string, namespace?: string): Subject {
  const { trustBundles = [] } = config;
  const bundle = trustBundles.find(({ name }) => asked === name || asked === `bundle/${name}`);
  const isListed = bundle !== undefined || config.certificates.some(({ name }) => name === asked);
  if (
    !isListed &&
    asked.includes('.') &&
    !asked.includes('/') &&
    !(namespace && config.certManager)
  )
    return { name: asked, focus: { kind: 'certificates', found: true }, isAlias: true };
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

/**
 * The results of what an API server's error names, and those that may hide it. Where the
 * configuration has none, the webhook may be there all the same, and only `scan` would see it.
 */
export function calledAs(
  alias: string,
  all: readonly Result[],
  { chosen, env }: Fleet,
  stderr: Host['stderr'],
): Result[] {
  const mayHide = (result: Result): boolean =>
    !result.calls && (result.state === 'Unreachable' || isAboutAll(result));
  const results = all.filter(
    (each) => each.name === alias || each.calls?.aliases.includes(alias) || mayHide(each),
  );
  const covered = new Set(results.map(({ cluster }) => cluster));
  const others = chosen.map(({ name }) => name).filter((name) => !covered.has(name));
  const note = `${sanitised(`the configuration covers no webhook "${alias}" in ${listOf(others)}.`)} ${toDo('look for it among all', asTyped(env, 'scan', alias))}`;
  if (results.length === 0 && others.length > 0) throw new UsageError(note);
  if (others.length > 0) stderr.write(`note: ${note}\n`);
  return results;
}
