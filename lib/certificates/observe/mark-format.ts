// The annotation that certrotor leaves with each write to a serving Secret or a target.

import { z } from 'zod';
import type { Annotation } from '../../kube/resources/metadata.js';
import { digest, parseJson } from '../../util/values.js';
import type { Mark } from '../plan/snapshot.js';
import type { CertificateSpec } from '../spec.js';

const stored = z.object({
  at: z.string().max(64),
  retiredKeys: z.array(z.hex().length(64)).max(64),
  stagedAt: z.number().optional(),
});

/** Several certificates may share an object. It goes by the Secret, since a certificate may be renamed. */
export function markKeyOf({ secret }: CertificateSpec, about: 'trust' | 'gap' = 'trust'): string {
  return `${about}.certrotor/${digest(`${secret.namespace}/${secret.name}`).slice(0, 12)}`;
}

export function encodeMark(spec: CertificateSpec, mark: Mark, at: number): Annotation {
  return { key: markKeyOf(spec), value: JSON.stringify({ at: new Date(at), ...mark }) };
}

/** One that cannot be read says nothing. */
export function decodeMark(
  spec: CertificateSpec,
  annotations: Readonly<Record<string, string>> | undefined,
): (Mark & { readonly at: string }) | undefined {
  const text = annotations?.[markKeyOf(spec)];
  return text === undefined ? undefined : stored.safeParse(parseJson(text)).data;
}
