// The labels and annotations of a Certificate's Secret. With cert-manager's own, it takes the Secret
// back as it is.

import { isDeepStrictEqual } from 'node:util';
import type { Action } from '../../../job/result.js';
import type { KubeApi } from '../../../kube/api.js';
import { requestFailure } from '../../../kube/errors.js';
import { type Secret, SECRETS } from '../../../kube/resources/secrets.js';
import { CERTIFICATE_NAME } from '../../../servers/owner.js';
import type { Admitted, CertificateObject } from './catalogue.js';
import { GROUP } from './objects.js';

type Strings = Readonly<Record<string, string>>;

/** cert-manager's label for the Secrets of Certificates, by which they are watched. */
export const WATCHED = 'controller.cert-manager.io/fao';
/** They list the keys that came from `secretTemplate`, so that one which leaves it is removed. */
const FROM_TEMPLATE = {
  labels: 'certrotor/template-labels',
  annotations: 'certrotor/template-annotations',
};

function ofIssuer({ issuerRef: { name, kind, group } }: CertificateObject): Strings {
  return {
    [`${GROUP}/issuer-name`]: name,
    [`${GROUP}/issuer-kind`]: kind,
    [`${GROUP}/issuer-group`]: group,
  };
}

/** cert-manager leaves the kind and the group empty where the Certificate does. */
export function isFromSameIssuer(
  { metadata: { annotations = {} } }: Secret,
  entry: CertificateObject,
): boolean {
  return Object.entries(ofIssuer(entry)).every(([key, value]) =>
    [value, ''].includes(annotations[key] ?? '-'),
  );
}

function ofContent({ commonName = '', request: { names } }: Admitted): Strings {
  return {
    [`${GROUP}/common-name`]: commonName,
    [`${GROUP}/alt-names`]: names.dns.join(),
    [`${GROUP}/ip-sans`]: names.ip.join(),
    [`${GROUP}/uri-sans`]: names.uri.join(),
  };
}

/** `isIssued`: the pair is what was asked for, and may be described as that. */
export function metadataFor(
  { metadata }: Secret,
  entry: CertificateObject,
  admitted: Admitted,
  isIssued: boolean,
): Record<'labels' | 'annotations', Strings> {
  const { secretTemplate } = admitted;
  function templated(type: 'labels' | 'annotations'): Strings {
    const earlier = metadata.annotations?.[FROM_TEMPLATE[type]]?.split(',') ?? [];
    const dropped = [...earlier, ...Object.values(FROM_TEMPLATE)];
    const kept = Object.entries(metadata[type] ?? {}).filter(([key]) => !dropped.includes(key));
    return { ...Object.fromEntries(kept), ...secretTemplate[type] };
  }
  const lists = (['labels', 'annotations'] as const).flatMap((type): [string, string][] => {
    const keys = Object.keys(secretTemplate[type]).sort();
    return keys.length > 0 ? [[FROM_TEMPLATE[type], keys.join()]] : [];
  });
  return {
    labels: { ...templated('labels'), [WATCHED]: 'true' },
    annotations: {
      ...templated('annotations'),
      ...Object.fromEntries(lists),
      [CERTIFICATE_NAME]: entry.object.metadata.name,
      ...(isIssued && { ...ofIssuer(entry), ...ofContent(admitted) }),
    },
  };
}

export async function writeMetadata(
  api: KubeApi,
  { metadata: { namespace, name, resourceVersion, labels, annotations } }: Secret,
  wanted: ReturnType<typeof metadataFor>,
): Promise<Action[]> {
  if (isDeepStrictEqual({ labels, annotations }, wanted)) return [];
  try {
    await api.patch(
      SECRETS,
      { namespace, name, resourceVersion },
      Object.entries(wanted).map(([type, value]) => ({
        op: 'add',
        path: `/metadata/${type}`,
        value,
      })),
    );
  } catch (error) {
    if (['Stale', 'NotFound'].includes(requestFailure(error).code)) return [];
    throw error;
  }
  const message = 'set its labels and annotations';
  return [
    {
      verb: 'update',
      object: `Secret/${namespace ?? ''}/${name}`,
      reason: 'SecretAnnotated',
      message,
    },
  ];
}
