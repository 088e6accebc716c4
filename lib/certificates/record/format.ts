import { z } from 'zod';
import { ReconcileError } from '../../job/failure.js';
import type { NamespacedName } from '../../kube/api.js';
import { lastOwnWrite, type Metadata, otherWriter } from '../../kube/resources/metadata.js';
import { bundlePem } from '../../pki/bundle.js';
import { type Certificate, readCertificates } from '../../pki/certificate.js';
import { PrivateKey } from '../../pki/key.js';
import { RECORD_SUFFIX } from '../../servers/secret.js';
import { SECOND } from '../../util/time.js';
import { parseJson } from '../../util/values.js';
import type { CertificateSpec } from '../spec.js';
import type { ReplacedPair, RotationRecord } from './record.js';

export function recordLocation({ secret }: CertificateSpec): NamespacedName {
  return { namespace: secret.namespace, name: secret.name + RECORD_SUFFIX };
}

export function recordObject(spec: CertificateSpec): string {
  const { namespace, name } = recordLocation(spec);
  return `Secret/${namespace}/${name}`;
}

// The record as it is stored. Every later release must open what this writes.

const RECORD_KEY = 'record.json';
const FORMAT_VERSION = 1;
/** The API server takes the two times of a new object a moment apart. */
const CLOCK_TOLERANCE = 2 * SECOND;
/** Entries of their own, which kubectl can copy back and which no earlier release drops. */
const REPLACED = { replaced: 'replaced', replacedCa: 'replaced-ca' } as const;

const time = z.codec(z.iso.datetime(), z.number(), {
  decode: (text) => Date.parse(text),
  encode: (milliseconds) => new Date(milliseconds).toISOString(),
});
const certificate = z.codec(z.string(), z.custom<Certificate>(), {
  decode: (pem, { issues }) => {
    const [parsed] = readCertificates(pem);
    if (!parsed) issues.push({ code: 'custom', input: undefined });
    return parsed ?? z.NEVER;
  },
  encode: (parsed) => bundlePem([parsed]),
});
const key = z.codec(z.string(), z.instanceof(PrivateKey), {
  decode: (pem) => new PrivateKey(pem),
  encode: (parsed) => parsed.reveal(),
});
const list = <T extends z.ZodType>(item: T): z.ZodReadonly<z.ZodArray<T>> =>
  z.array(item).readonly();
const authority = z.object({ certificate, key: key.optional(), neededUntil: time });

const record = z.object({
  signer: authority.optional(),
  staged: authority
    .extend({
      stagedAt: time.optional(),
      held: z
        .object({ since: time, evidence: z.string(), stamps: z.string().optional() })
        .optional(),
    })
    .optional(),
  earlier: list(authority.extend({ replacedAt: time })),
  strangers: list(z.object({ fingerprint: z.string(), seenAt: time })),
  inheriting: z.boolean(),
  formerKeys: list(z.string()),
  retiredKeys: list(z.string()),
  formerCas: list(z.string()).optional(),
  leaf: certificate.optional(),
  layout: z
    .object({
      type: z.string(),
      cert: z.string(),
      key: z.string(),
      ca: z.string(),
      caKey: z.string().optional(),
      keyEncoding: z.enum(['pkcs8', 'traditional']),
      certController: z.boolean(),
    })
    .optional(),
  requested: z.object({ scope: z.enum(['leaf', 'ca']), replaces: z.string() }).optional(),
  pastLeaves: list(
    z.object({ fingerprint: z.string(), notBefore: time, notAfter: time, replacedAt: time }),
  ).optional(),
  restartOwed: z.boolean().optional(),
  restarts: list(z.object({ object: z.string(), at: time })).optional(),
  order: z
    .object({ key, terms: z.string(), placedAt: time, chain: list(certificate).optional() })
    .optional(),
  delivered: z.object({ fingerprint: z.string(), at: time }).optional(),
  adopted: list(z.string()).optional(),
  configuredNames: list(z.string()).optional(),
  restore: z.string().optional(),
  ahead: z.boolean().optional(),
  hook: z.object({ goneAt: time.optional() }).optional(),
  duration: z.number().optional(),
  settings: list(
    z.object({ digest: z.string(), at: time, configuredAt: time.optional() }),
  ).optional(),
  requestIds: list(z.string()),
  writes: list(
    z.object({
      id: z.string().optional(),
      at: time,
      object: z.string(),
      by: z.string().optional(),
      guessed: z.boolean().optional(),
      found: z.string(),
      undone: z.boolean(),
    }),
  ),
});
const versioned = z.object({ version: z.int().positive() });

/** The entries that go from the Secret when the record no longer has them. */
export const OPTIONAL_ENTRIES = Object.values(REPLACED).flatMap((name) => [
  `${name}.crt`,
  `${name}.key`,
]);

function encodePair(name: string, pair: ReplacedPair | undefined): Record<string, string> {
  return pair ? { [`${name}.crt`]: bundlePem(pair.chain), [`${name}.key`]: pair.key.reveal() } : {};
}

function decodePair(
  name: string,
  data: Readonly<Record<string, string>>,
): ReplacedPair | undefined {
  const pem = data[`${name}.key`];
  return pem
    ? { chain: readCertificates(data[`${name}.crt`] ?? ''), key: new PrivateKey(pem) }
    : undefined;
}

export function encodeRecord(value: RotationRecord): Record<string, string> {
  const stored = { ...value, strangers: value.unknownCas, ahead: value.createdBeforeInstall };
  return {
    [RECORD_KEY]: JSON.stringify({ version: FORMAT_VERSION, ...record.encode(stored) }),
    ...encodePair(REPLACED.replaced, value.replaced),
    ...encodePair(REPLACED.replacedCa, value.replacedCa),
  };
}

/** Undefined for a Secret that has been emptied. One that we cannot read is refused untouched. */
export function decodeRecord(
  data: Readonly<Record<string, string>>,
  object: string,
): RotationRecord | undefined {
  if (Object.values(data).every((value) => value === '')) return undefined;
  const json = parseJson(data[RECORD_KEY] ?? '');
  const version = versioned.safeParse(json).data?.version;
  if (version !== undefined && version > FORMAT_VERSION) {
    throw new ReconcileError(
      'RecordTooNew',
      `${object} has format version ${version}, and this release knows ${FORMAT_VERSION}. Upgrade certrotor.`,
    );
  }
  const parsed = record.safeParse(json);
  if (version !== undefined && parsed.success) {
    const { strangers, ahead, staged, ...rest } = parsed.data;
    const { held } = staged ?? {};
    return {
      ...rest,
      unknownCas: strangers,
      createdBeforeInstall: ahead,
      // Release 0.1.0 stored two digests, of which `stamps` is the one that is still made.
      staged: staged && {
        ...staged,
        held: held && { since: held.since, evidence: held.stamps ?? held.evidence },
      },
      replaced: decodePair(REPLACED.replaced, data),
      replacedCa: decodePair(REPLACED.replacedCa, data),
    };
  }
  const where = parsed.error?.issues[0]?.path.join('.');
  throw new ReconcileError(
    'RecordUnreadable',
    `${object} is not a record that certrotor can read (${RECORD_KEY}${where ? `, at ${where}` : ''}). Restore it, or delete it: the CAs in use are then inherited.`,
  );
}

/** A backup tool writes under its own name, or makes the Secret anew with its old managed fields. */
export function wasRestored(metadata: Metadata): boolean {
  const written = Date.parse(lastOwnWrite(metadata));
  const isCopy = written + CLOCK_TOLERANCE < Date.parse(metadata.creationTimestamp ?? '');
  return isCopy || otherWriter(metadata, ['f:data', `f:${RECORD_KEY}`]) !== undefined;
}
