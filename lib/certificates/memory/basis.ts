// Digests of all that a certificate's verdict is drawn from, but for the time and its pods' answers.
import { type Secret, toBase64 } from '../../kube/resources/secrets.js';
import { callersOf } from '../../servers/caller.js';
import type { CallerObject } from '../../servers/kinds.js';
import type { ClusterView } from '../../servers/view.js';
import { oncePer } from '../../util/memo.js';
import { digest } from '../../util/values.js';
import type { IssuerState } from '../issuer.js';
import { type CacheEntry, VERDICT_KEY } from '../record/cache.js';
import { wasRestored } from '../record/format.js';
import type { CertificateRun } from '../run.js';
import type { Task } from '../sources/source.js';
import { type CertificateSpec, keeps } from '../spec.js';

/** The package's version. Another release may judge the same things differently. */
export const RELEASE = '0.2.0';

export const digestOf = (...parts: unknown[]): string => digest(JSON.stringify(parts));

const ofSpec = oncePer(({ issuer, dependents, ...spec }: CertificateSpec) =>
  digestOf(
    RELEASE,
    spec,
    issuer && [issuer.name, issuer.subject, issuer.deferred, issuer.hasShortNames],
    dependents?.map(({ secret, callers }) => [secret, callers.map(({ target }) => target)]),
  ),
);

/** Its settings, and which certificate keeps each caBundle that it has to do with. */
export function digestOfSettings(
  { neighbours, probing }: CertificateRun,
  { spec, isHook, resultNames }: Task,
  related: readonly CallerObject[],
): string {
  const keepers = related
    .flatMap(callersOf)
    .map((caller) => [
      caller.target,
      keeps(spec, caller) ||
        neighbours.filter((each) => keeps(each, caller)).map((each) => [each.name, each.dnsNames]),
    ]);
  return digestOf(ofSpec(spec), isHook, resultNames, probing === 'never', keepers);
}

export const digestOfCaller = oncePer((object: CallerObject) =>
  digestOf({ ...object, isCached: undefined }),
);

/** The record counts by its content, once these entries are written: that write changes its version. */
export function digestOfSecrets(
  secret: Secret | undefined,
  record: Secret | undefined,
  entries: readonly CacheEntry[] = [],
): string {
  const written = entries.map(({ key, text }): [string, string] => [key, toBase64(text)]);
  const data = [...new Map([...Object.entries(record?.data ?? {}), ...written])]
    .filter(([key]) => key !== VERDICT_KEY)
    .sort(([a], [b]) => (a < b ? -1 : 1));
  const about = record && [record.metadata.uid, wasRestored(record.metadata)];
  return digestOf(secret, about, data);
}

export function digestOfIssuer(state: IssuerState | undefined): string {
  const { roots = [], ca, ...rest } = state ?? {};
  const all = [roots, ca ? [ca.certificate, ...ca.above] : []];
  return digestOf(
    rest,
    ca?.notAfter,
    all.map((bundle) => bundle.map(({ fingerprint }) => fingerprint)),
  );
}

/** Its Services, with their endpoints and pods. */
export async function digestOfBackends(view: ClusterView, spec: CertificateSpec): Promise<string> {
  return digestOf(await Promise.all(spec.services.map((at) => view.backend(at))));
}
