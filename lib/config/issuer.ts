import { z } from 'zod';
import type { Issuer } from '../certificates/issuer.js';
import { awsKmsIssuer } from '../issuers/aws-kms/index.js';
import { parseKmsKey } from '../issuers/aws-kms/settings.js';
import { caSecretIssuer } from '../issuers/ca-secret.js';
import { signerIssuer } from '../issuers/signer.js';
import { vaultIssuer } from '../issuers/vault/index.js';
import { resolveSource, sourceSchema } from './bundles.js';
import { parsedBy, refuser } from './fields.js';
import { parseObject } from './names.js';
import { resolveVault, vaultSchema } from './vault.js';

export const signerName = z
  .string()
  .regex(/^[a-z\d.-]+\.[a-z\d-]+\/[\w./-]+$/, 'must be DOMAIN/NAME, such as example.com/webhooks');

const awsKms = z.strictObject({
  keyId: parsedBy(parseKmsKey).describe("The key's ARN, ID or alias."),
  certificate: sourceSchema
    .refine(
      ({ file, inline, from }) => file ?? inline ?? from === 'hub',
      'must be a file, inline, or an object with from: hub',
    )
    .describe('Its CA certificate and those above it: one source, as in a trust bundle.'),
});

export const issuerSchema = z
  .strictObject({
    signerName: signerName
      .optional()
      .describe('A signer in the cluster, asked through a CertificateSigningRequest.'),
    caBundle: sourceSchema
      .optional()
      .describe("Where that signer's CA is: one source, as in a trust bundle."),
    subject: z
      .strictObject({
        commonName: z.string().min(1).max(64).describe('The CN.'),
        organization: z.string().min(1).max(64).optional().describe('The O.'),
      })
      .optional()
      .describe("The subject to ask that signer for. Default: the Service's name."),
    caSecret: parsedBy((text) => parseObject(text, 'Secret'))
      .optional()
      .describe(
        'A Secret in the hub with a CA in tls.crt and its key in tls.key, as NAMESPACE/NAME.',
      ),
    vault: vaultSchema.optional().describe("A role of Vault's PKI secrets engine."),
    awsKms: awsKms.optional().describe('A CA whose key is in AWS KMS.'),
  })
  .superRefine(({ caBundle, subject, ...kinds }, context) => {
    const refuse = refuser(context);
    const [kind, second] = Object.keys(kinds);
    if (!kind || second)
      refuse('give either signerName and caBundle, or caSecret, or vault, or awsKms');
    else if (kinds.signerName && !caBundle)
      refuse(
        "is required; say where the signer's CA is, such as {file: ./signer-ca.pem}",
        'caBundle',
      );
    else if (!kinds.signerName && (caBundle ?? subject))
      refuse(`goes with signerName, not ${kind}; remove it`, caBundle ? 'caBundle' : 'subject');
    if (caBundle?.certificate)
      refuse("cannot be a certificate's own CAs; name the signer's CA", 'caBundle');
  });

export function resolveIssuer(
  certificate: string,
  fields: z.output<typeof issuerSchema> | null | undefined,
  resolvePath: (path: string) => string,
): Issuer | undefined {
  const { signerName, caBundle, subject, caSecret, vault, awsKms } = fields ?? {};
  if (vault) return vaultIssuer(resolveVault(vault, resolvePath));
  if (awsKms)
    return awsKmsIssuer({
      key: awsKms.keyId,
      certificate: resolveSource(awsKms.certificate, resolvePath),
    });
  if (caSecret) return caSecretIssuer(caSecret);
  if (signerName && caBundle)
    return signerIssuer(certificate, {
      signerName,
      subject,
      caBundle: resolveSource(caBundle, resolvePath),
    });
  return undefined;
}
