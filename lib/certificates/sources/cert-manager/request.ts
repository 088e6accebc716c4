// What a Certificate asks for. All of it is served or none: nothing is issued that differs from it.

import { isIP } from 'node:net';
import { z } from 'zod';
import { isObjectName } from '../../../kube/names.js';
import { CLIENT_AUTH, KEY_USAGE, SERVER_AUTH } from '../../../pki/certificate.js';
import { nameFlaws } from '../../../pki/flaws.js';
import type { KeyType } from '../../../pki/key.js';
import { canonicalIp, NO_NAMES } from '../../../pki/names.js';
import { encodeSubject } from '../../../pki/subject.js';
import { RECORD_SUFFIX } from '../../../servers/secret.js';
import { UsageError } from '../../../util/errors.js';
import { oncePer } from '../../../util/memo.js';
import { isLabelKey, isLabelValue } from '../../../util/selector.js';
import { DAY, HOUR, MINUTE, parseDuration } from '../../../util/time.js';
import { brief, listOf } from '../../../util/words.js';
import type { ExactLeaf, Lifetime } from '../../spec.js';
import { GROUP, type Refusal, setFields } from './objects.js';

export const ALLOWS_INJECTION = `${GROUP}/allow-direct-injection`;
export const MAX_NAMES = 250;
const MAX_COMMON_NAME = 64;
/** As far as Go's durations count. */
const LONGEST = 106_751 * DAY;
const KEY_TYPES: Readonly<Record<string, KeyType>> = {
  'RSA 2048': 'rsa-2048',
  'RSA 3072': 'rsa-3072',
  'RSA 4096': 'rsa-4096',
  'ECDSA 256': 'ecdsa-p256',
  'ECDSA 384': 'ecdsa-p384',
  'ECDSA 521': 'ecdsa-p521',
};

const fields = <Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodType<z.output<z.ZodObject<Shape>>> =>
  z.record(z.string(), z.unknown()).transform(setFields).pipe(z.strictObject(shape));
const list = (isValid: (text: string) => boolean, what: string): z.ZodType<string[]> =>
  z
    .array(z.string().refine(isValid, `is not ${what}`))
    .max(MAX_NAMES)
    .default([]);
const attribute = list(
  (text) => text.length > 0 && text.length <= 255,
  'text of up to 255 characters',
);
const isAscii = (text: string): boolean => /^[!-~]{1,2048}$/.test(text);
const isOwnKey = (key: string): boolean =>
  key !== ALLOWS_INJECTION && /^(cert-manager\.io|([\w-]+\.)?certrotor)\//.test(key);
const key = z.string().refine((text) => isLabelKey(text) && !isOwnKey(text));

function duration(least: number, what: string): z.ZodType<number> {
  return z.string().transform((text, context) => {
    try {
      const length = parseDuration(text);
      if (!text.includes('d') && length >= least && length <= LONGEST) return length;
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
    }
    context.addIssue({
      code: 'custom',
      message: `must be at least ${what}, in h, m and s, such as 2160h`,
    });
    return z.NEVER;
  });
}

export const lifetimeFields = {
  duration: duration(HOUR, '1h').default(90 * DAY),
  renewBefore: duration(5 * MINUTE, '5m').optional(),
  renewBeforePercentage: z.int().min(1).max(99).optional(),
};

export const secretName = z
  .string()
  .refine(
    (name) => [name, name + RECORD_SUFFIX].every(isObjectName) && !name.endsWith(RECORD_SUFFIX),
    `must be the name of a Secret, and not end in ${RECORD_SUFFIX}`,
  );

const spec = fields({
  secretName,
  issuerRef: fields({
    name: z.string(),
    kind: z.string().optional(),
    group: z.string().optional(),
  }),
  commonName: z
    .string()
    .refine(
      (text) => Buffer.byteLength(text) <= MAX_COMMON_NAME,
      `is over ${MAX_COMMON_NAME} bytes`,
    )
    .optional(),
  dnsNames: list((text) => /^(?=.{1,253}$)(\*\.)?([\w-]+\.)*[\w-]+\.?$/.test(text), 'a DNS name'),
  ipAddresses: list((text) => isIP(text) > 0 && !text.includes('%'), 'an IP address'),
  uris: list(
    (text) =>
      isAscii(text) && URL.canParse(text) && nameFlaws({ ...NO_NAMES, uri: [text] }).length === 0,
    'a URI that Go can read',
  ),
  emailAddresses: list((text) => isAscii(text) && text.includes('@'), 'an email address'),
  subject: fields({
    countries: attribute,
    provinces: attribute,
    localities: attribute,
    streetAddresses: attribute,
    postalCodes: attribute,
    organizations: attribute,
    organizationalUnits: attribute,
    serialNumber: z.string().max(255).optional(),
  }).optional(),
  isCA: z.boolean().default(false),
  usages: z.array(z.string()).optional(),
  privateKey: fields({
    algorithm: z.enum(['RSA', 'ECDSA', 'Ed25519']).default('RSA'),
    size: z.int().optional(),
    encoding: z.enum(['PKCS1', 'PKCS8']).default('PKCS1'),
    rotationPolicy: z.enum(['Always', 'Never']).default('Always'),
  }).prefault({}),
  secretTemplate: fields({
    labels: z.record(key, z.string().refine(isLabelValue, 'is not a label value')).default({}),
    annotations: z.record(key, z.string()).default({}),
  }).prefault({}),
  ...lifetimeFields,
  renewal: fields({ policy: z.enum(['RenewBefore', 'Disabled']).optional() }).optional(),
  keystores: z
    .record(z.string(), z.looseObject({ create: z.boolean().nullish() }).nullable())
    .default({}),
  // These two are about CertificateRequests, of which there are none.
  revisionHistoryLimit: z.unknown().optional(),
  encodeUsagesInRequest: z.unknown().optional(),
});
type Spec = z.output<typeof spec>;

export interface Asked extends Lifetime, Pick<Spec, 'commonName' | 'secretTemplate'> {
  readonly request: ExactLeaf;
  /** Its subject has more than a common name. */
  readonly hasSubject: boolean;
  /** It named no purpose, and has been given its ClusterIssuer's. */
  readonly isNarrowed?: boolean;
}

export function lifetimeFrom(given: Pick<Spec, keyof typeof lifetimeFields>): Lifetime {
  const { duration, renewBefore, renewBeforePercentage = 100 / 3 } = given;
  return {
    duration,
    renewBefore: renewBefore
      ? { milliseconds: renewBefore }
      : { fraction: renewBeforePercentage / 100 },
  };
}

function keyTypeOf({ algorithm, size }: Spec['privateKey']): KeyType | undefined {
  if (algorithm === 'Ed25519') return 'ed25519';
  const usual = algorithm === 'RSA' ? 2048 : 256;
  return KEY_TYPES[`${algorithm} ${size === undefined || size === 0 ? usual : size}`];
}

function notServed(what: readonly string[]): Refusal {
  return {
    reason: 'NotServed',
    message: `certrotor does not serve ${listOf(what)}. Remove that, or install cert-manager.`,
  };
}

const invalid = (message: string): Refusal => ({ reason: 'InvalidRequest', message });

function refusalOf({ issues }: z.ZodError): Refusal {
  const place = (path: readonly PropertyKey[]): string => ['spec', ...path].map(String).join('.');
  const unknown = issues.flatMap((issue) =>
    issue.code === 'unrecognized_keys' ? issue.keys.map((key) => place([...issue.path, key])) : [],
  );
  if (unknown.length > 0) return notServed(unknown);
  return invalid(`${listOf(issues.map(({ path, message }) => `${place(path)}: ${message}`))}.`);
}

function contradictionIn(given: Spec): string | undefined {
  const { commonName, dnsNames, ipAddresses, uris, emailAddresses, renewBefore } = given;
  if (!commonName && [dnsNames, ipAddresses, uris, emailAddresses].flat().length === 0)
    return 'It needs a commonName, or one of dnsNames, ipAddresses, uris and emailAddresses.';
  if (renewBefore && given.renewBeforePercentage)
    return 'It may have renewBefore or renewBeforePercentage, and not both.';
  return renewBefore && renewBefore >= given.duration
    ? 'spec.renewBefore must be less than spec.duration.'
    : undefined;
}

export const readRequest = oncePer(parseRequest);

function parseRequest(raw: Readonly<Record<string, unknown>>): Asked | Refusal {
  const parsed = spec.safeParse(raw);
  if (!parsed.success) return refusalOf(parsed.error);
  const given = parsed.data;
  const { commonName, subject, privateKey, usages, isCA, secretTemplate } = given;
  const keyType = keyTypeOf(privateKey);
  const unserved = [
    ...Object.entries(given.keystores).flatMap(([type, store]) =>
      store?.create ? `spec.keystores.${type}` : [],
    ),
    ...(usages ?? []).flatMap((usage) =>
      USAGES.includes(usage) ? [] : `the usage "${brief(usage)}"`,
    ),
    ...(given.renewal?.policy === 'Disabled' ? ['spec.renewal.policy: Disabled'] : []),
    ...(keyType ? [] : [`${privateKey.algorithm} keys of size ${privateKey.size ?? 0}`]),
  ];
  if (!keyType || unserved.length > 0) return notServed(unserved);
  const contradiction = contradictionIn(given);
  if (contradiction) return invalid(contradiction);

  const parts = {
    C: subject?.countries,
    ST: subject?.provinces,
    L: subject?.localities,
    STREET: subject?.streetAddresses,
    POSTALCODE: subject?.postalCodes,
    O: subject?.organizations,
    OU: subject?.organizationalUnits,
    SERIALNUMBER: subject?.serialNumber ? [subject.serialNumber] : [],
  };
  return {
    ...lifetimeFrom(given),
    commonName,
    secretTemplate,
    hasSubject: Object.values(parts).some((values) => values?.length),
    request: {
      subject: encodeSubject({ ...parts, CN: commonName ? [commonName] : [] }),
      names: {
        dns: given.dnsNames,
        ip: given.ipAddresses.map(canonicalIp),
        uri: given.uris,
        email: given.emailAddresses,
      },
      isCa: isCA,
      ...usagesOf(usages, isCA),
      keyType,
      keyEncoding: privateKey.encoding === 'PKCS8' ? 'pkcs8' : 'traditional',
      keepsKey: privateKey.rotationPolicy === 'Never',
    },
  };
}

// cert-manager's names for what a certificate may be used for.

const KEY_USAGES: Readonly<Record<string, number>> = {
  signing: KEY_USAGE.digitalSignature,
  'digital signature': KEY_USAGE.digitalSignature,
  'content commitment': 0x40,
  'key encipherment': KEY_USAGE.keyEncipherment,
  'data encipherment': 0x10,
  'key agreement': 0x08,
  'cert sign': KEY_USAGE.certSign,
  'crl sign': 0x02,
  'encipher only': 0x01,
};

const PURPOSES: Readonly<Record<string, string>> = {
  any: '2.5.29.37.0',
  'server auth': SERVER_AUTH,
  'client auth': CLIENT_AUTH,
  'code signing': '1.3.6.1.5.5.7.3.3',
  'email protection': '1.3.6.1.5.5.7.3.4',
  's/mime': '1.3.6.1.5.5.7.3.4',
  'ipsec end system': '1.3.6.1.5.5.7.3.5',
  'ipsec tunnel': '1.3.6.1.5.5.7.3.6',
  'ipsec user': '1.3.6.1.5.5.7.3.7',
  timestamping: '1.3.6.1.5.5.7.3.8',
  'ocsp signing': '1.3.6.1.5.5.7.3.9',
};

const USAGES = [...Object.keys(KEY_USAGES), ...Object.keys(PURPOSES)];
const DEFAULT_USAGES = ['digital signature', 'key encipherment'];

export function usagesOf(
  usages: readonly string[] = DEFAULT_USAGES,
  isCa: boolean,
): { keyUsage: number; extendedKeyUsages: string[] } {
  return {
    keyUsage: usages.reduce<number>(
      (bits, usage) => bits | (KEY_USAGES[usage] ?? 0),
      isCa ? KEY_USAGE.certSign : 0,
    ),
    extendedKeyUsages: [...new Set(usages.flatMap((usage) => PURPOSES[usage] ?? []))],
  };
}
