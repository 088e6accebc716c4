import { badEntry, type ContextReading, entriesOfSecret } from '../clusters/allow.js';
import type { Cluster, CredentialLocation } from '../clusters/cluster.js';
import type { Renew } from '../clusters/settings.js';
import { sourceProvider } from '../clusters/sources/index.js';
import { ReconcileError, statusOf } from '../job/failure.js';
import type { Job, JobItem } from '../job/job.js';
import type { Action } from '../job/result.js';
import type { Run } from '../job/run.js';
import type { KubeApi } from '../kube/api.js';
import { createAuthenticator } from '../kube/auth/authenticator.js';
import { contextCredentials } from '../kube/auth/context.js';
import { atAddressOf, type Credentials } from '../kube/auth/credentials.js';
import { parseKubeconfig } from '../kube/auth/kubeconfig.js';
import { connect } from '../kube/client.js';
import { isClusterWide, KubeError } from '../kube/errors.js';
import { sanitised } from '../kube/redact.js';
import { UsageError } from '../util/errors.js';
import { type CurrentCredential, inspectCredential, type Validity } from './inspect.js';
import { renewalPermissions, subjectOf } from './permissions.js';
import { type CredentialStore, fileStore, secretStore } from './store.js';
import {
  awaitingRenewal,
  type CredentialStatus,
  statusUnlessDue,
  statusOfUnmanaged,
  statusOfUnrenewed,
  statusOfUnwritable,
  verdict,
} from './verdict.js';
import { whyUnwritable } from './writable.js';

const ABOUT = { kind: 'Credential', name: 'credential' } as const;

/** The credential by which a cluster is reached, where it is stored and can end. */
interface Credential extends JobItem {
  readonly store: CredentialLocation;
  readonly held: CurrentCredential;
  readonly renew?: Renew | undefined;
}

/** It makes no request until a credential is due. */
export const credentialsJob: Job<Credential> = {
  about: ABOUT,
  configured: [],
  async items({ cluster, focus }) {
    const { store, renewal } = cluster;
    if (focus || !store) return [];
    const credentials = cluster.credentials?.();
    const held = await (
      credentials && inspectCredential(credentials, store.kind === 'file')
    )?.catch((error: unknown) => {
      // The cluster's other results say that it cannot be read.
      if (!renewal && !ownerOf(store)) return undefined;
      const { reason, message, state } = failure(error, {});
      throw new ReconcileError(reason, message, state);
    });
    return held ? [{ name: ABOUT.name, store, held, renew: renewal?.renew }] : [];
  },
  async reconcile(run, [credential]) {
    if (!credential) return [];
    const actions: Action[] = [];
    const status = await checkOrRenew(run, credential, actions).catch((error: unknown) =>
      failure(error, credential.held),
    );
    return status ? [{ cluster: run.cluster.name, ...ABOUT, ...status, actions }] : [];
  },
  permissions: ({ held, renew }) =>
    held.kind === 'unrenewable' ? [] : renewalPermissions(renew, subjectOf(held)),
  watches: () => [],
};

function ownerOf({ kind }: CredentialLocation): string | undefined {
  return kind === 'file' ? undefined : sourceProvider(kind).owner;
}

async function checkOrRenew(
  run: Run,
  { store, held, renew }: Credential,
  actions: Action[],
): Promise<CredentialStatus | undefined> {
  const { cluster, clock, mode } = run;
  if (!renew) return checkUnrenewed(run, held, ownerOf(store));
  const settled = statusUnlessDue(held, renew, clock.now());
  const willBeRenewed = held.expiresAt !== undefined && (settled?.state ?? 'Healthy') === 'Healthy';
  if (willBeRenewed && store.kind === 'file') {
    const why = await whyUnwritable(store.path, cluster.credentials?.().client);
    if (why) return statusOfUnwritable(why, held);
  }
  if (settled) return settled;
  if (mode === 'status') return awaitingRenewal(held);
  // Loaded late, since it brings the X.509 library.
  const { renewCredential } = await import('./renew.js');
  return renewCredential({
    store: await storeOf(store, run),
    path: store.kind === 'file' ? store.path : undefined,
    renew,
    clock,
    dryRun: mode === 'plan',
    record: (action) => actions.push(action),
    read: (text) => reread(text, cluster, store),
    signIn: (credentials, work) => signIn(run, credentials, work),
  });
}

async function checkUnrenewed(
  { cluster, clock, signal }: Run,
  held: CurrentCredential,
  owner: string | undefined,
): Promise<CredentialStatus | undefined> {
  if (owner) return statusOfUnmanaged(held, owner, clock.now());
  if (!statusOfUnrenewed(held, clock.now())) return undefined;
  // Only the login knows whether the next one comes by itself.
  return statusOfUnrenewed({ ...held, ...(await cluster.credential?.(signal)) }, clock.now());
}

async function storeOf(
  store: CredentialLocation,
  { sweep, signal }: Run,
): Promise<CredentialStore> {
  if (store.kind === 'file') return fileStore(store.path, signal);
  if (store.kind !== 'awsSecretsManager') return secretStore(store, (work) => sweep.useHub(work));
  const { secretsManagerStore } = await import('./secrets-manager.js');
  return secretsManagerStore(store, sweep.fleet.config.requestTimeout, signal);
}

/** What is stored now is trusted no more than what was listed. */
function reread(text: string, cluster: Cluster, store: CredentialLocation): ContextReading {
  const { source, renewal, enrollment } = cluster;
  if (renewal?.allow) {
    const reading = entriesOfSecret(text, source, renewal.allow);
    const hub = enrollment?.isHub && cluster.credentials?.();
    return hub ? { ...reading, credentials: atAddressOf(hub, reading.credentials) } : reading;
  }
  const config = parseKubeconfig(text, source);
  const context = store.kind === 'file' ? config.contexts.get(store.context) : undefined;
  if (!context) throw badEntry(source, 'no longer has this context');
  return { config, context, credentials: contextCredentials(config, context) };
}

/** Not through the cluster's session: a socket that is already signed in would prove nothing. */
export async function signIn<T>(
  { sweep, clock, signal }: Run,
  credentials: Credentials,
  work: (api: KubeApi) => Promise<T>,
): Promise<T> {
  const { requestTimeout } = sweep.fleet.config;
  const authenticator = createAuthenticator(credentials.login, { env: sweep.fleet.env, clock });
  const api = connect(credentials, authenticator, { requestTimeout, signal });
  return work(api).finally(() => api.close());
}

function failure(error: unknown, validity: Validity): CredentialStatus {
  const { state, reason, message } = statusOf(error, { confidential: true });
  const cause = error instanceof UsageError ? error.message : message;
  const failed = verdict('RenewalFailed', `It was not renewed: ${cause}`, validity);
  if (error instanceof ReconcileError)
    return { ...failed, state, reason, message: message.replace(/\S.*/g, sanitised) };
  return error instanceof KubeError && isClusterWide(error) ? { ...failed, state, reason } : failed;
}
