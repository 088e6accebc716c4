// The annotation that certrotor leaves with each write to a serving Secret or a target. A record that
// is restored from a backup has forgotten which keys were retired since, and the marks have not.
import { z } from 'zod';
import { type Annotation, TRUST_MARK } from '../../kube/resources/metadata.js';
import type { Caller } from '../../servers/caller.js';
import type { GitApplier } from '../../servers/gitops/applier.js';
import { digest, parseJson } from '../../util/values.js';
import type { CertificateSpec } from '../spec.js';
import type { RotationRecord } from './record.js';

/** What certrotor noted on an object when it last wrote there. It outlives a record that is restored. */
export interface Mark {
  readonly retiredKeys: readonly string[];
  /** That of the CA which was staged at the time. */
  readonly stagedAt?: number | undefined;
}

const stored = z.object({
  at: z.string().max(64),
  retiredKeys: z.array(z.hex().length(64)).max(64),
  stagedAt: z.number().optional(),
});

type OfSecret = Pick<CertificateSpec, 'secret'>;

/** Several certificates may share an object. It goes by the Secret, since a certificate may be renamed. */
export function markKeyOf({ secret }: OfSecret, about: 'trust' | 'gap' = 'trust'): string {
  return `${about}.certrotor/${digest(`${secret.namespace}/${secret.name}`).slice(0, 12)}`;
}

/** The write takes the field from `git`, after which only this tells that a sync will bring it back. */
export function encodeMark(spec: OfSecret, mark: Mark, at: number, git?: GitApplier): Annotation {
  const value = JSON.stringify({
    at: new Date(at),
    ...mark,
    appliedBy: git?.manager,
    appliedAt: git?.appliedAt,
  });
  return { key: markKeyOf(spec), value };
}

/** One that cannot be read says nothing. */
export function decodeMark(
  spec: OfSecret,
  annotations: Readonly<Record<string, string>> | undefined,
): (Mark & { readonly at: string }) | undefined {
  const text = annotations?.[markKeyOf(spec)];
  return text === undefined ? undefined : stored.safeParse(parseJson(text)).data;
}
const MAX_MARKED = 32;

export function markOf({ retiredKeys, staged }: RotationRecord): Mark {
  return { retiredKeys: retiredKeys.slice(-MAX_MARKED), stagedAt: staged?.stagedAt };
}

export function markOn(spec: OfSecret, { source }: Caller): ReturnType<typeof decodeMark> {
  return decodeMark(spec, source.metadata.annotations);
}

/** Changes when the object is made anew or certrotor writes to it. */
export function stampOf(spec: CertificateSpec, caller: Caller): string {
  const { metadata, lastOwnWrite } = caller.source;
  return `${metadata.uid ?? ''} ${markOn(spec, caller)?.at ?? lastOwnWrite}`;
}

/** Whether certrotor has written to its object for another Secret too. */
export function hasOtherMark(spec: OfSecret, { source }: Caller): boolean {
  return Object.keys(source.metadata.annotations ?? {}).some(
    (key) => key.startsWith(TRUST_MARK) && key !== markKeyOf(spec),
  );
}
