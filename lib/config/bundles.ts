import { z } from 'zod';
import { readPem } from '../bundles/read-pem.js';
import type { BundleSource, TrustBundle } from '../bundles/spec.js';
import { ReconcileError } from '../job/failure.js';
import { UsageError } from '../util/errors.js';
import { parseSelector } from '../util/selector.js';
import { parsedBy, refuser, soleKind } from './fields.js';
import {
  objectName,
  parseCertificateName,
  parseEntryName,
  parseObject,
  parseSecretKey,
} from './names.js';

const KINDS = ['file', 'inline', 'configMap', 'secret', 'publicRoots', 'certificate'] as const;
/** The keys that go with some kinds of source only. */
const COMPANIONS = [
  { key: 'key', kinds: ['configMap', 'secret'] },
  { key: 'from', kinds: ['configMap', 'secret'] },
  { key: 'clusterSelector', kinds: ['certificate'] },
  { key: 'insecureAllowUnconstrained', kinds: ['certificate'] },
] as const;
/** The password of the JDK's own truststore. */
const JAVA_PASSWORD = 'changeit';

/** A name or a path. Its parser would quote PEM that was pasted here by mistake. */
function reference<T>(parse: (text: string) => T): z.ZodType<T, string> {
  return parsedBy((text) => {
    if (!/-----BEGIN|\n./.test(text)) return parse(text);
    throw new UsageError('must be a name on one line; PEM certificates go under inline');
  });
}

const selector = parsedBy(parseSelector).optional();
const dataKey = reference((text) => parseSecretKey(text, 'ConfigMap or Secret'));

function parseInline(text: string): string {
  try {
    readPem(text, 'this text');
    return text;
  } catch (error) {
    throw error instanceof ReconcileError ? new UsageError(error.message) : error;
  }
}

function parsePath(text: string): string {
  if (text === '') throw new UsageError('is empty; give the path of a PEM file');
  return text;
}

function parseTargetName(text: string, kind: string): string {
  if (!text.includes('/')) return objectName(text, kind);
  throw new UsageError(`"${text}" must be a name alone; namespaceSelector chooses the namespaces`);
}

const sourceFields = z.strictObject({
  file: reference(parsePath).optional().describe('A PEM file, relative to this file.'),
  inline: parsedBy(parseInline).optional().describe('PEM text.'),
  configMap: reference((text) => parseObject(text, 'ConfigMap'))
    .optional()
    .describe('A ConfigMap, as NAMESPACE/NAME.'),
  secret: reference((text) => parseObject(text, 'Secret'))
    .optional()
    .describe('A Secret, as NAMESPACE/NAME.'),
  key: dataKey.optional().describe('The key of the ConfigMap or Secret that holds the PEM.'),
  from: z
    .enum(['member', 'hub'])
    .optional()
    .describe('Where that object is. Default: member, the cluster that the bundle goes to.'),
  publicRoots: z
    .boolean()
    .refine(Boolean, 'can only be true; remove this source to leave them out')
    .optional()
    .describe("Mozilla's root CAs, as Node.js ships them."),
  certificate: reference(parseCertificateName)
    .optional()
    .describe('The CAs of one of the certificates in this file.'),
  clusterSelector: selector.describe(
    'Gather its CAs from these clusters; "" is all. Default: only the cluster that the bundle goes to.',
  ),
  insecureAllowUnconstrained: z
    .boolean()
    .optional()
    .describe('A CA without name constraints may leave its cluster. Default: false.'),
});
type SourceFields = z.output<typeof sourceFields>;

export const sourceSchema = sourceFields.superRefine((fields, context) => {
  const refuse = refuser(context);
  const kind = soleKind(fields, KINDS, refuse);
  if (!kind) return;
  for (const { key, kinds } of COMPANIONS) {
    if (fields[key] !== undefined && !kinds.some((each) => each === kind))
      refuse(`is for ${kinds.join(' and ')} sources, not ${kind}; remove it`, key);
  }
  if ((fields.configMap ?? fields.secret) && !fields.key)
    refuse('is required; add the key that holds the PEM, such as ca.crt', 'key');
  if (fields.certificate && fields.insecureAllowUnconstrained && !fields.clusterSelector) {
    refuse(
      'has no effect, since no CA leaves its cluster; add clusterSelector, or remove it',
      'insecureAllowUnconstrained',
    );
  }
});

const target = z
  .strictObject({
    configMap: reference((text) => parseTargetName(text, 'ConfigMap'))
      .optional()
      .describe('The name of the ConfigMap in each namespace.'),
    secret: reference((text) => parseTargetName(text, 'Secret'))
      .optional()
      .describe('The name of the Secret in each namespace.'),
    key: dataKey.describe('The key that gets the PEM.'),
    namespaceSelector: selector.describe('A label selector for the namespaces. Default: all.'),
    pkcs12: z
      .strictObject({
        key: dataKey.describe('The key that gets the truststore.'),
        password: z
          .string()
          .regex(/^[ -~]+$/, 'must be one or more printable ASCII characters, which Java requires')
          .optional()
          .describe(`It checks integrity and hides nothing. Default: ${JAVA_PASSWORD}.`),
      })
      .nullish()
      .describe('The same certificates as a PKCS#12 truststore.'),
  })
  .refine(
    ({ configMap, secret }) => (configMap === undefined) !== (secret === undefined),
    'give either configMap: NAME or secret: NAME',
  )
  .refine(({ key, pkcs12 }) => key !== pkcs12?.key, {
    error: 'is the key of the PEM too; give it its own, such as truststore.p12',
    path: ['pkcs12', 'key'],
  });

export const bundleSchema = z.strictObject({
  name: parsedBy((text) => parseEntryName(text, 'bundle')).describe(
    'What reports call this bundle.',
  ),
  clusterSelector: selector.describe(
    'A label selector for the clusters that it goes to. Default: all.',
  ),
  sources: z
    .array(sourceSchema)
    .min(1, 'the list is empty; add a source, such as {file: ./root.pem}')
    .describe('Where its certificates come from.'),
  filterExpired: z.boolean().optional().describe('Leave out expired certificates. Default: false.'),
  target: target.describe('Where it is written.'),
});

export const bundleKeys = {
  trustBundles: z.array(bundleSchema).nullish().describe('Sets of CAs to keep in namespaces.'),
};

type ResolvePath = (path: string) => string;

export function resolveBundle(
  { name, clusterSelector, sources, filterExpired = false, target }: z.output<typeof bundleSchema>,
  resolvePath: ResolvePath,
): TrustBundle {
  const { configMap, secret = '', key, namespaceSelector, pkcs12 } = target;
  return {
    name,
    clusterSelector,
    sources: sources.map((fields) => resolveSource(fields, resolvePath)),
    filterExpired,
    target: {
      kind: configMap ? 'ConfigMap' : 'Secret',
      name: configMap ?? secret,
      key,
      namespaceSelector,
      pkcs12: pkcs12 ? { password: JAVA_PASSWORD, ...pkcs12 } : undefined,
    },
  };
}

export function resolveSource(fields: SourceFields, resolvePath: ResolvePath): BundleSource {
  const { file, inline, configMap, secret, key, from = 'member', certificate } = fields;
  const object = configMap ?? secret;
  if (file) return { type: 'file', path: resolvePath(file) };
  if (inline) return { type: 'inline', pem: inline };
  if (object && key)
    return { type: 'object', kind: configMap ? 'ConfigMap' : 'Secret', from, ...object, key };
  if (!certificate) return { type: 'publicRoots' };
  return {
    type: 'certificate',
    name: certificate,
    clusters: fields.clusterSelector,
    insecureAllowUnconstrained: fields.insecureAllowUnconstrained ?? false,
  };
}
