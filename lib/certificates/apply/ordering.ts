// The reads and writes behind an order with an outside issuer.

import { ReconcileError } from '../../job/failure.js';
import type { Action } from '../../job/result.js';
import type { KubeApi } from '../../kube/api.js';
import { createCsr, decisionOf, getCsr } from '../../kube/resources/csr.js';
import { fromBase64 } from '../../kube/resources/secrets.js';
import { CLIENT_AUTH, KEY_USAGE, readCertificates, SERVER_AUTH } from '../../pki/certificate.js';
import { members, nth } from '../../pki/der.js';
import { PrivateKey } from '../../pki/key.js';
import { pemBlocks } from '../../pki/pem.js';
import { digest } from '../../util/values.js';
import type { RotationRecord } from '../plan/record.js';
import type { SigningRequest } from '../plan/snapshot.js';
import { type CertificateSpec, requestPrefix } from '../plan/spec.js';
import type { Step } from '../plan/step.js';

function requestName(policy: CertificateSpec, key: PrivateKey): string {
  return requestPrefix(policy) + digest(key.publicKey()).slice(0, 16);
}

/** The API server has checked that whoever made the request holds the key in it. */
function isFor(key: PrivateKey, pem: string): boolean {
  try {
    const [block, another] = pemBlocks(pem);
    const info = nth(members(Buffer.from(block?.base64 ?? '', 'base64')), 0);
    return !another && nth(members(info.encoded), 2).encoded.equals(key.publicKey());
  } catch {
    return false;
  }
}

export async function readRequest(
  api: KubeApi,
  policy: CertificateSpec,
  record: RotationRecord | undefined,
): Promise<SigningRequest | undefined> {
  const order = record?.order;
  if (!order || order.chain || policy.issuer?.kind !== 'signer') return undefined;
  const name = requestName(policy, order.key);
  const csr = await getCsr(api, name);
  if (!csr) return undefined;
  if (
    csr.spec.signerName !== policy.issuer.signerName ||
    !isFor(order.key, fromBase64(csr.spec.request))
  ) {
    return {
      name,
      refusal: {
        type: 'Failed',
        cause: 'someone else made it under our name; delete it, and do not approve it',
      },
    };
  }
  const { type, reason = '', message = '' } = decisionOf(csr) ?? {};
  const { certificate } = csr.status;
  if (type === 'Denied' || type === 'Failed')
    return {
      name,
      refusal: { type, cause: [reason, message].filter(Boolean).join(': ').slice(0, 300) },
    };
  return {
    name,
    approved: type === 'Approved',
    chain: certificate ? readCertificates(fromBase64(certificate)) : undefined,
  };
}

/** The record with the order in it. The CA's key is used here, in memory, and goes no further. */
export async function withOrder({
  record,
  order,
  spec,
  ca,
  flawIn,
}: Step & { kind: 'order' }): Promise<RotationRecord> {
  if (!ca)
    return {
      ...record,
      order: { ...order, key: await PrivateKey.generate(spec.keyType, spec.keyEncoding) },
    };
  const { certificate, key } = await (await import('../../pki/issue.js')).issueLeaf(spec, ca);
  const chain = [certificate, ca.certificate, ...ca.above];
  const flaw = flawIn(key, chain);
  if (flaw)
    throw new ReconcileError(
      'BadCertificateIssued',
      `A certificate from issuer.caSecret cannot be used: ${flaw}.`,
    );
  return { ...record, order: { ...order, key, chain } };
}

export async function sendRequest(
  api: KubeApi,
  policy: CertificateSpec,
  { key, spec, signerName, reason, message }: Step & { kind: 'request' },
): Promise<Action> {
  const name = requestName(policy, key);
  const request = await (await import('../../pki/issue.js')).signingRequest(spec, key);
  const usages = [
    'digital signature',
    ...(spec.keyUsage & KEY_USAGE.keyEncipherment ? ['key encipherment'] : []),
    ...(spec.extendedKeyUsages.includes(SERVER_AUTH) ? ['server auth'] : []),
    ...(spec.extendedKeyUsages.includes(CLIENT_AUTH) ? ['client auth'] : []),
  ];
  await createCsr(api, { name, request, signerName, usages, duration: policy.duration });
  return { verb: 'create', object: `CertificateSigningRequest/${name}`, reason, message };
}
