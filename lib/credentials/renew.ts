// Read, ask, prove, store. Only the last step touches the credential in use, and it is atomic.

import type { ContextReading } from '../clusters/allow.js';
import { ReconcileError } from '../job/failure.js';
import type { KubeApi } from '../kube/api.js';
import type { Credentials } from '../kube/auth/credentials.js';
import { KubeError } from '../kube/errors.js';
import { isAllowed } from '../kube/resources/reviews.js';
import { userInfoOf } from '../kube/resources/reviews.js';
import { timestamp } from '../util/time.js';
import {
  hasSameIdentity,
  type CertificateCredential,
  type TokenCredential,
  inspectCredential,
  type Renewable,
  type Validity,
} from './inspect.js';
import { makeNextKey, nextKeyIn, storageOf, withNextKey } from './pair.js';
import { type RequestOptions, requestCertificate, requestToken } from './request.js';
import {
  type Changes,
  loadUser,
  refuseIfShared,
  saveUser,
  type StoredUser,
} from './stored-user.js';
import type { CredentialStore } from './store.js';
import { awaitingRenewal, type CredentialStatus, statusUnlessDue, verdict } from './verdict.js';

/** One to put a key aside, one to use it, and the rest for other writers. */
const MAX_ROUNDS = 5;

export interface Renewal extends RequestOptions {
  readonly store: CredentialStore;
  /** Of the kubeconfig, if it is a file. No other may have local files written. */
  readonly path?: string | undefined;
  /** Stop short of asking for a credential, which no dry run can stand in for. */
  readonly dryRun: boolean;
  readonly read: (text: string) => ContextReading;
  /** Lends a connection that shares no socket with any other. */
  readonly signIn: <T>(credentials: Credentials, work: (api: KubeApi) => Promise<T>) => Promise<T>;
}

interface NewCredential {
  readonly credentials: Credentials;
  /** Writes whatever files it needs, and gives the change to the user that switches to it. */
  readonly prepare: () => Promise<Changes>;
}

/**
 * Starts from what is stored now, which another run may have renewed already.
 * Rejects with a `ReconcileError` or a `KubeError`.
 */
export async function renewCredential(renewal: Renewal): Promise<CredentialStatus> {
  const { store, read, renew, clock, record } = renewal;
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const user = await loadUser(store, read);
    const held = await inspectCredential(user.credentials, renewal.path !== undefined);
    if (!held) return verdict('CredentialValid', 'It names no expiry.', {});
    const settled = statusUnlessDue(held, renew, clock.now());
    if (settled) return settled;
    if (held.kind === 'unrenewable') break;
    refuseIfShared(user);
    if (renewal.dryRun) {
      const message = `Renew the ${held.kind}.`;
      record({ verb: 'update', object: store.object, reason: 'CredentialExpiring', message });
      return awaitingRenewal(held);
    }

    // It is the user behind an impersonation who is renewed.
    const own = { ...user.credentials, impersonate: undefined };
    const next =
      held.kind === 'token'
        ? await nextToken(own, held, renewal)
        : await nextCertificate(own, held, user, renewal);
    if (!next) continue;
    const validity = await prove(own, held, next.credentials, renewal);
    if (!(await saveUser(store, user, await next.prepare()))) continue;

    const message = `The new ${held.kind} works, and expires at ${timestamp(validity.expiresAt)}.`;
    record({ verb: 'update', object: store.object, reason: 'CredentialRenewed', message });
    return verdict('CredentialRenewed', message, validity);
  }
  throw new ReconcileError('RenewalFailed', 'Something else keeps changing this credential.');
}

async function nextToken(
  own: Credentials,
  held: TokenCredential,
  { signIn, renew }: Renewal,
): Promise<NewCredential> {
  const token = await signIn(own, (api) => requestToken(api, held, renew));
  return {
    credentials: { ...own, login: { kind: 'token', token } },
    prepare: () => Promise.resolve({ token }),
  };
}

/** Undefined when a key had to be put aside first. The next round goes on with whichever was stored. */
async function nextCertificate(
  own: Credentials,
  { certificate }: CertificateCredential,
  user: StoredUser,
  renewal: Renewal,
): Promise<NewCredential | undefined> {
  const { store, signIn, record } = renewal;
  const storage = await storageOf(user, renewal.path);
  const next = nextKeyIn(user.fields, certificate);
  const key = next && (await storage.keyOf(next));
  if (!next || !key) {
    const staged = await storage.stage(await makeNextKey(certificate));
    let isSaved = false;
    try {
      isSaved = await saveUser(store, user, withNextKey(user.fields, staged));
    } finally {
      // Should the write have landed after all, the next round finds no key and makes another.
      if (!isSaved) await storage.discard(staged);
    }
    if (isSaved) {
      const message = 'Keep a new key beside the one in use.';
      record({ verb: 'update', object: store.object, reason: 'CredentialExpiring', message });
    }
    return undefined;
  }
  const issued = await signIn(own, (api) => requestCertificate(api, next.request, renewal));
  return {
    credentials: { ...own, client: { cert: { text: issued }, key: { text: key } } },
    prepare: async () => ({
      ...(await storage.put(next, issued, key)),
      ...withNextKey(user.fields),
    }),
  };
}

/** Throws unless the new credential lasts longer, signs in, and is the same user in the same groups. */
async function prove(
  own: Credentials,
  held: Renewable,
  next: Credentials,
  { signIn }: Renewal,
): Promise<Validity & { expiresAt: number }> {
  const unproven = (why: string): ReconcileError =>
    new ReconcileError('RenewalUnproven', `The new ${held.kind} was not stored: ${why}.`);
  const refused = (error: unknown): never => {
    if (error instanceof KubeError && error.code !== 'Cancelled') throw unproven(error.message);
    throw error;
  };

  const issued = await inspectCredential(next).catch(refused);
  if (issued?.expiresAt === undefined || !hasSameIdentity(held, issued))
    throw unproven('it is not what was asked for');
  const { issuedAt, expiresAt } = issued;
  if (expiresAt <= (held.expiresAt ?? Infinity)) {
    throw new ReconcileError(
      'RenewalNotLonger',
      `The cluster grants a ${held.kind} only until ${timestamp(expiresAt)}, so the present one stays.`,
    );
  }
  const before = await signIn(own, whoAmI);
  const after = await signIn(next, whoAmI).catch(refused);
  if (after !== before)
    throw unproven(`the cluster takes it for ${after ?? 'nobody'}, not ${before ?? 'nobody'}`);
  return { issuedAt, expiresAt };
}

/** As text to compare. Undefined if the server will not say. Rejects unless we are signed in. */
async function whoAmI(api: KubeApi): Promise<string | undefined> {
  const user = await userInfoOf(api);
  if (user) return JSON.stringify({ ...user, groups: user.groups.toSorted() });
  // The answer does not matter: an anonymous user may not even ask.
  await isAllowed(api, { verb: 'get', group: '', resource: 'namespaces' });
  return undefined;
}
