import { z } from 'zod';
import type { CertManager } from '../certificates/sources/cert-manager/issuers.js';
import { caSecretIssuer } from '../issuers/ca-secret.js';
import { UsageError } from '../util/errors.js';
import { finderKeys } from './discovery.js';
import { distinctNames, parsedBy } from './fields.js';
import { objectName, parseObject } from './names.js';

const name = parsedBy((text) => objectName(text, 'ClusterIssuer'));

function parsePattern(text: string): string {
  if (/^([a-z\d*-]+\.)*[a-z\d*-]+$/.test(text.replaceAll('{namespace}', 'x'))) return text;
  throw new UsageError(
    `"${text}" must be a DNS name in lower case, with any * and {namespace}, such as '*.{namespace}.svc'`,
  );
}

const clusterIssuer = z.strictObject({
  name: name.describe('The ClusterIssuer, as Certificates name it.'),
  dnsNames: z
    .array(parsedBy(parsePattern))
    .nullish()
    .describe(
      "What its CA may sign. * is any text within a label, and {namespace} the Certificate's. Default: nothing.",
    ),
  usages: z
    .array(z.enum(['server auth', 'client auth']))
    .min(1, 'needs at least one; add it, or remove the key')
    .nullish()
    .describe('What its certificates may be used for. Default: server auth.'),
  issuer: z
    .strictObject({
      caSecret: parsedBy((text) => parseObject(text, 'Secret')).describe(
        'A Secret in the hub with a CA in tls.crt and its key in tls.key, as NAMESPACE/NAME.',
      ),
    })
    .nullish()
    .describe("Who signs in its place. Default: as the cluster's object says."),
});

export const certManagerSchema = z.strictObject({
  ...finderKeys,
  clusterIssuers: z
    .array(z.union([name, clusterIssuer]))
    .superRefine(distinctNames('ClusterIssuer'))
    .nullish()
    .describe('The ClusterIssuers that may be used, each by name or with settings. Default: none.'),
  clusterResourceNamespace: parsedBy((text) => objectName(text, 'namespace'))
    .optional()
    .describe("Where a ca ClusterIssuer's Secret is. Default: cert-manager."),
});

export function resolveClusterIssuers({
  clusterIssuers,
  clusterResourceNamespace = 'cert-manager',
}: z.output<typeof certManagerSchema>): Pick<
  CertManager,
  'clusterIssuers' | 'clusterResourceNamespace'
> {
  return {
    clusterResourceNamespace,
    clusterIssuers: (clusterIssuers ?? []).map((entry) =>
      typeof entry === 'string'
        ? { name: entry, dnsNames: [], usages: ['server auth'] }
        : {
            name: entry.name,
            dnsNames: entry.dnsNames ?? [],
            usages: entry.usages ?? ['server auth'],
            issuer: entry.issuer ? caSecretIssuer(entry.issuer.caSecret) : undefined,
          },
    ),
  };
}
