// Asks a cluster for the next credential.

import type { AuthenticationV1TokenRequest } from '@kubernetes/client-node';
import { z } from 'zod';
import type { Renew } from '../clusters/settings.js';
import { ReconcileError } from '../job/failure.js';
import { certrotor, kubectl, toDo } from '../job/remedy.js';
import type { Action } from '../job/result.js';
import type { KubeApi, Model, Resource } from '../kube/api.js';
import { KubeError, requestFailure } from '../kube/errors.js';
import { sanitised } from '../kube/redact.js';
import { createCsr, type Csr, decideCsr, decisionOf, getCsr } from '../kube/resources/csr.js';
import { fromBase64 } from '../kube/resources/secrets.js';
import { type Clock, SECOND } from '../util/time.js';
import { digest } from '../util/values.js';
import type { TokenCredential } from './inspect.js';

const SIGNER = 'kubernetes.io/kube-apiserver-client';
const POLL = 250;
const POLLS = 40;
const APPROVAL = {
  type: 'Approved',
  reason: 'CredentialRenewal',
  message: 'certrotor renews its own client certificate.',
} as const;

const TOKEN_REQUESTS: Resource<{ status: { token: string } }> = {
  kind: 'TokenRequest',
  apiVersion: 'v1',
  plural: 'serviceaccounts',
  schema: z.object({ status: z.object({ token: z.string() }) }),
};

export interface RequestOptions {
  readonly renew: Renew;
  readonly clock: Clock;
  readonly record: (action: Action) => void;
}

export async function requestToken(
  api: KubeApi,
  { namespace, account: name, audiences, boundTo }: Omit<TokenCredential, 'kind'>,
  { duration }: Renew,
): Promise<string> {
  const body = {
    apiVersion: 'authentication.k8s.io/v1',
    spec: {
      audiences,
      expirationSeconds: Math.ceil(duration / SECOND),
      boundObjectRef: boundTo && { apiVersion: 'v1', ...boundTo },
    },
  } satisfies Model<AuthenticationV1TokenRequest>;
  const at = { namespace, name, subresource: 'token' };
  return (await api.create(TOKEN_REQUESTS, at, body)).status.token;
}

/** The certificate for this PKCS #10 request. Asking again takes up the same object. */
export async function requestCertificate(
  api: KubeApi,
  request: string,
  asking: RequestOptions,
): Promise<string> {
  const name = `certrotor-credential-${digest(request).slice(0, 20)}`;
  let csr = await getCsr(api, name);
  csr ??= await submit(api, name, request, asking);

  for (let polls = 0; polls < POLLS; polls++, csr = await getCsr(api, name)) {
    if (!csr) continue;
    // The name is no secret, and approving whatever bears it could make an administrator of anyone.
    if (fromBase64(csr.spec.request) !== request || csr.spec.signerName !== SIGNER)
      throw new ReconcileError(
        'RenewalFailed',
        `The request ${name} is not certrotor's. Delete it.`,
      );
    const decision = decisionOf(csr);
    if (decision && decision.type !== 'Approved') {
      const said = sanitised([decision.reason, decision.message].filter(Boolean).join(': '));
      throw new ReconcileError(
        'RenewalDenied',
        `The request ${name} is ${decision.type} (${said}). ${toDo('ask again', kubectl('delete', 'csr', name), certrotor('reconcile'))}`,
      );
    }
    if (csr.status.certificate) return fromBase64(csr.status.certificate);
    if (decision) await asking.clock.sleep(POLL);
    else await approve(api, csr, asking);
  }
  throw new ReconcileError(
    'RenewalPending',
    `The request ${name} is not signed yet. If that lasts, check that the cluster signs for ${SIGNER}.`,
  );
}

/** Undefined if another run has just made it. */
async function submit(
  api: KubeApi,
  name: string,
  request: string,
  { renew: { duration }, record }: RequestOptions,
): Promise<Csr | undefined> {
  const usages = ['digital signature', 'client auth'];
  const made = await createCsr(api, { name, request, signerName: SIGNER, usages, duration }).catch(
    requestFailure,
  );
  if (made instanceof KubeError) {
    if (made.code === 'Stale') return undefined;
    throw made;
  }
  const object = `CertificateSigningRequest/${name}`;
  const message = 'Ask for a client certificate with the same subject.';
  record({ verb: 'create', object, reason: 'CredentialExpiring', message });
  return made;
}

async function approve(api: KubeApi, csr: Csr, { renew, record }: RequestOptions): Promise<void> {
  const { name } = csr.metadata;
  const pending = (why: string): ReconcileError =>
    new ReconcileError(
      'RenewalPending',
      `The request waits for approval${why}. ${toDo('give it', kubectl('certificate', 'approve', name))}`,
    );
  if (!renew.approve) throw pending('');
  const outcome = await decideCsr(api, csr, APPROVAL).catch(requestFailure);
  if (!(outcome instanceof KubeError)) {
    const object = `CertificateSigningRequest/${name}`;
    record({ verb: 'update', object, reason: 'CredentialExpiring', message: 'Approve it.' });
  } else if (outcome.code === 'Forbidden' || outcome.code === 'Rejected') {
    throw pending(`, which certrotor may not give (${outcome.message})`);
  } else if (outcome.code !== 'Stale') {
    throw outcome;
  }
}
