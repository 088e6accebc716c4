import { badEntry, type Reading, readStored } from '../clusters/allow.js';
import type { Cluster, CredentialLocation } from '../clusters/cluster.js';
import type { Visit } from '../clusters/session.js';
import type { Renew } from '../clusters/settings.js';
import { ReconcileError, statusOf } from '../job/failure.js';
import type { Action, Result } from '../job/result.js';
import { createAuthenticator } from '../kube/auth/authenticator.js';
import { contextCredentials } from '../kube/auth/context.js';
import type { Credentials } from '../kube/auth/credentials.js';
import { parseKubeconfig } from '../kube/auth/kubeconfig.js';
import { connect } from '../kube/client.js';
import { isClusterWide, KubeError } from '../kube/errors.js';
import { sanitised } from '../kube/redact.js';
import type { SweepOptions } from '../sweep/sweep.js';
import { UsageError } from '../util/errors.js';
import { inspect, type Term } from './held.js';
import { renewCredential } from './renew.js';
import { fileStore } from './stores/file.js';
import { type CredentialStore, secretStore } from './stores/store.js';
import { type CredentialStatus, judge, judgeForeign, verdict } from './verdict.js';

const OWNERS: Partial<Record<CredentialLocation['kind'], string>> = {
  argocd: 'Argo CD',
  clusterApi: 'Cluster API',
};

/** Whether this sweep looks at the cluster's credential, to renew it or only to report it. */
export function isRenewed({ store, renewal }: Cluster, options: SweepOptions): boolean {
  const { focus, starting, intent, cleanup } = options;
  if (!store || focus || starting || intent || cleanup) return false;
  return renewal !== undefined || store.kind in OWNERS;
}

/** Makes no request until a credential is due. Never rejects. */
export async function renewalJob(
  cluster: Cluster,
  options: SweepOptions,
  visit: Visit,
): Promise<Result[]> {
  const { name, store, renewal } = cluster;
  if (!store || !isRenewed(cluster, options)) return [];
  const { clock, mode } = options;
  const actions: Action[] = [];
  let term: Term = {};

  async function attend(at: CredentialLocation): Promise<CredentialStatus | undefined> {
    const credentials = cluster.credentials?.();
    const held = credentials && (await inspect(credentials));
    if (!held) return undefined;
    term = held;
    if (!renewal) return judgeForeign(held, OWNERS[at.kind] ?? at.kind, clock.now());
    const { renew } = renewal;
    const settled = judge(held, renew, clock.now());
    if (settled) return settled;

    const vault = await storeOf(at, options, visit);
    if (mode === 'apply') return renewIn(vault, at, renew);
    const message = `Renew the ${held.kind}.`;
    if (mode === 'plan')
      actions.push({ verb: 'update', object: vault.object, reason: 'CredentialExpiring', message });
    return verdict('CredentialExpiring', 'The next reconcile renews it.', held);
  }

  const renewIn = (
    vault: CredentialStore,
    at: CredentialLocation,
    renew: Renew,
  ): Promise<CredentialStatus> =>
    renewCredential({
      store: vault,
      renew,
      clock,
      record: (action) => actions.push(action),
      read: (text) => reread(text, cluster, at),
      signIn: (credentials, work) => visit(signedInAs(cluster, credentials, options), work),
    });

  const found = await attend(store).catch((error: unknown) => failure(error, term));
  return found
    ? [{ cluster: name, kind: 'Credential', name: 'credential', ...found, actions }]
    : [];
}

async function storeOf(
  store: CredentialLocation,
  options: SweepOptions,
  visit: Visit,
): Promise<CredentialStore> {
  const { config, signal, surroundings } = options;
  if (store.kind === 'file') return fileStore(store.path, signal);
  if (store.kind !== 'awsSecretsManager')
    return secretStore(store, async (work) => visit(await surroundings.hub(), work));
  const { secretsManagerStore: awsVault } = await import('./stores/secrets-manager.js');
  return awsVault(store, config.requestTimeout, signal);
}

/** What is stored now is trusted no more than what was listed. */
function reread(text: string, { source, renewal }: Cluster, store: CredentialLocation): Reading {
  if (renewal?.allow) return readStored(text, source, renewal.allow);
  const config = parseKubeconfig(text, source);
  const context = store.kind === 'file' ? config.contexts.get(store.context) : undefined;
  if (!context) throw badEntry(source, 'no longer has this context');
  return { config, context, credentials: contextCredentials(config, context) };
}

function signedInAs(cluster: Cluster, credentials: Credentials, { clock }: SweepOptions): Cluster {
  const authenticator = createAuthenticator(credentials.login, { env: {}, clock });
  return {
    ...cluster,
    connect: (options) => connect(credentials, authenticator, { ...options, keepWarm: false }),
  };
}

function failure(error: unknown, term: Term): CredentialStatus {
  const { state, reason, message } = statusOf(error, { confidential: true });
  const cause = error instanceof UsageError ? error.message : message;
  const failed = verdict('RenewalFailed', `It was not renewed: ${cause}`, term);
  if (error instanceof ReconcileError)
    return { ...failed, state, reason, message: message.split('\n').map(sanitised).join('\n') };
  return error instanceof KubeError && isClusterWide(error) ? { ...failed, state, reason } : failed;
}
