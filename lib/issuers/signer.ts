// A signer in the cluster, asked through a CertificateSigningRequest.

import { sourcePermissions } from '../bundles/job.js';
import type { BundleSource } from '../bundles/spec.js';
import { allow } from '../job/permission.js';
import { createCsr, type Csr, CSRS, decisionOf, getCsr } from '../kube/resources/csr.js';
import { fromBase64 } from '../kube/resources/secrets.js';
import { CLIENT_AUTH, KEY_USAGE, readCertificates, SERVER_AUTH } from '../pki/certificate.js';
import { members, nth } from '../pki/der.js';
import type { PrivateKey } from '../pki/key.js';
import { pemBlocks } from '../pki/pem.js';
import type { Template } from '../pki/spec.js';
import { digest } from '../util/values.js';
import { caSource, readCaSource } from './ca.js';
import type { Issuer, SigningRequest } from '../certificates/issuer.js';
import { oneLine } from '../util/words.js';

const LONGEST_CAUSE = 300;

export interface SignerSettings {
  readonly signerName: string;
  readonly subject?: Issuer['subject'];
  readonly caBundle: BundleSource;
}

export function signerIssuer(certificate: string, settings: SignerSettings): Issuer {
  const { signerName, subject, caBundle } = settings;
  const prefix = `certrotor-${certificate.toLowerCase().replace(/[^a-z\d]/g, '-')}-`;
  const nameFor = (key: PrivateKey): string => prefix + digest(key.publicKey()).slice(0, 16);
  const isOwn = (request: string): boolean =>
    request.startsWith(prefix) && /^[\da-f]+$/.test(request.slice(prefix.length));
  const roots = caSource('issuer.caBundle', caBundle);

  return {
    name: signerName,
    subject,
    deferred: true,
    files: caBundle.type === 'file' ? [caBundle.path] : [],
    async state(run) {
      const found = await readCaSource(roots, run);
      const id = [signerName, subject];
      return typeof found === 'string' ? { id, roots: [], problem: found } : { id, roots: found };
    },
    async request({ key, template, duration }, { api }) {
      const name = nameFor(key);
      const request = await (await import('../pki/issue.js')).signingRequest(template, key);
      await createCsr(api, { name, request, signerName, usages: usagesOf(template), duration });
      return { verb: 'create', object: `${CSRS.kind}/${name}` };
    },
    async answer(key, { api }) {
      const csr = await getCsr(api, nameFor(key));
      return csr && answerIn(csr, signerName, key);
    },
    permissions: (mode) => [
      // A request is named after a key that does not exist yet, so RBAC cannot name it.
      ...allow(mode === 'manage' ? ['get', 'create'] : ['get'], CSRS),
      ...sourcePermissions(roots, 'member'),
    ],
    hubPermissions: () => sourcePermissions(roots, 'hub'),
    watches: () => [
      {
        resource: CSRS,
        focus: ({ name }) => (isOwn(name) ? { kind: 'certificate', name: certificate } : undefined),
      },
    ],
  };
}

function usagesOf({ keyUsage, extendedKeyUsages }: Template): string[] {
  return [
    'digital signature',
    ...(keyUsage & KEY_USAGE.keyEncipherment ? ['key encipherment'] : []),
    ...(extendedKeyUsages.includes(SERVER_AUTH) ? ['server auth'] : []),
    ...(extendedKeyUsages.includes(CLIENT_AUTH) ? ['client auth'] : []),
  ];
}

function answerIn(csr: Csr, signerName: string, key: PrivateKey): SigningRequest {
  const { name } = csr.metadata;
  if (csr.spec.signerName !== signerName || !isFor(key, fromBase64(csr.spec.request))) {
    const cause = 'someone else made it under our name; delete it, and do not approve it';
    return { name, refusal: { type: 'Failed', cause } };
  }
  const { type, reason = '', message = '' } = decisionOf(csr) ?? {};
  if (type === 'Denied' || type === 'Failed') {
    const cause = oneLine([reason, message].filter(Boolean).join(': ').slice(0, LONGEST_CAUSE));
    return { name, refusal: { type, cause } };
  }
  const { certificate } = csr.status;
  const chain = certificate ? readCertificates(fromBase64(certificate)) : undefined;
  return { name, approved: type === 'Approved', chain };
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
