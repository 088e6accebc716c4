import type { BundleTarget, TrustBundle } from '../bundles/spec.js';
import type { CertificateSpec } from '../certificates/spec.js';
import { RECORD_SUFFIX } from '../servers/secret.js';
import { areDisjoint } from '../util/selector.js';
import { suggest } from '../util/words.js';
import type { KeyPath } from '../util/yaml.js';
import type { Problem } from './problems.js';

/** The API server gives every namespace this label. */
const NAME_LABEL = 'kubernetes.io/metadata.name';

/** How each bundle collides with those before it, with the certificates, and with itself. */
export function bundleCollisions(
  places: ReadonlyMap<TrustBundle, KeyPath>,
  certificates: readonly CertificateSpec[],
  certificateNames: readonly string[],
): Problem[] {
  const bundles = [...places.keys()];
  return [...places].flatMap(([bundle, place], index) =>
    [
      ...unknownCertificates(bundle, certificateNames),
      ...bundles.slice(0, index).flatMap((earlier) => rivalry(bundle, earlier)),
      ...certificates.flatMap((certificate) => overwritesSecret(bundle, certificate)),
      ...feedsItself(bundle),
    ].map(({ path, message }) => ({ path: [...place, ...path], message })),
  );
}

function unknownCertificates({ sources }: TrustBundle, names: readonly string[]): Problem[] {
  return sources.flatMap((source, index) => {
    if (source.type !== 'certificate' || names.includes(source.name)) return [];
    const remedy = names.length > 0 ? suggest(source.name, names) : 'add it under certificates';
    return {
      path: ['sources', index, 'certificate'],
      message: `no certificate is named "${source.name}"; ${remedy}`,
    };
  });
}

function rivalry(bundle: TrustBundle, earlier: TrustBundle): Problem[] {
  if (bundle.name === earlier.name)
    return [{ path: ['name'], message: `another bundle is named "${bundle.name}"; rename one` }];
  const [ours, theirs] = [bundle.target, earlier.target];
  const key = keysOf(ours).find((each) => keysOf(theirs).includes(each));
  if (key === undefined || ours.kind !== theirs.kind || ours.name !== theirs.name) return [];
  if (areDisjoint(bundle.clusterSelector, earlier.clusterSelector)) return [];
  if (areDisjoint(ours.namespaceSelector, theirs.namespaceSelector)) return [];
  return [
    {
      path: key === ours.key ? ['target', 'key'] : ['target', 'pkcs12', 'key'],
      message:
        `bundles "${earlier.name}" and "${bundle.name}" both claim the key ${key} of ${ours.kind} ${ours.name}; ` +
        'give each its own key, or give them selectors that exclude each other',
    },
  ];
}

function overwritesSecret(
  { target, clusterSelector }: TrustBundle,
  certificate: CertificateSpec,
): Problem[] {
  const { namespace, name } = certificate.secret;
  if (target.kind !== 'Secret' || ![name, name + RECORD_SUFFIX].includes(target.name)) return [];
  if (areDisjoint(clusterSelector, certificate.clusterSelector) || !mayReach(target, namespace))
    return [];
  const role = target.name === name ? 'Secret' : 'record';
  return [
    {
      path: ['target', 'secret'],
      message: `${namespace}/${target.name} is the ${role} of the certificate "${certificate.name}"; ${avoid(namespace)}`,
    },
  ];
}

/** No certificate could ever leave such a bundle. The hub counts, as it may be a member too. */
function feedsItself({ sources, target }: TrustBundle): Problem[] {
  return sources.flatMap((source, index) => {
    if (source.type !== 'object') return [];
    const { kind, namespace, name, key } = source;
    const isTarget = kind === target.kind && name === target.name && keysOf(target).includes(key);
    if (!isTarget || !mayReach(target, namespace)) return [];
    return {
      path: ['sources', index],
      message: `the bundle would overwrite its own source, ${kind} ${namespace}/${name}; ${avoid(namespace)}`,
    };
  });
}

function keysOf({ key, pkcs12 }: BundleTarget): string[] {
  return pkcs12 ? [key, pkcs12.key] : [key];
}

function mayReach({ namespaceSelector }: BundleTarget, namespace: string): boolean {
  return !areDisjoint(namespaceSelector, [
    { key: NAME_LABEL, operator: 'in', values: [namespace] },
  ]);
}

function avoid(namespace: string): string {
  return `give the target another name, or add ${NAME_LABEL}!=${namespace} to its namespaceSelector`;
}
