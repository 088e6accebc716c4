// The clusters that no source lists: kubectl's context, the pod's own cluster, and the hub.

import { existsSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { delimiter, join, resolve } from 'node:path';
import { contextCredentials } from '../../kube/auth/context.js';
import type { Environment } from '../../kube/auth/credentials.js';
import { readCredentialFile } from '../../kube/auth/files.js';
import {
  type Entry,
  type Kubeconfig,
  mergeKubeconfigs,
  parseKubeconfig,
} from '../../kube/auth/kubeconfig.js';
import { KubeError } from '../../kube/errors.js';
import { sanitised, shownPath } from '../../kube/redact.js';
import { UsageError } from '../../util/errors.js';
import { suggest } from '../../util/words.js';
import { asFailure, type Cluster, type Listing, orFailure, toCluster } from '../cluster.js';
import { withDistinctNames } from '../names.js';
import type { FleetSettings } from '../settings.js';

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

/** `--kubeconfig` and `--context`. */
export interface KubectlFlags {
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
}

/** A symbol, and not KUBECONFIG: as with kubectl, a login plugin does not inherit the flags. */
const FLAGS = Symbol('kubectl flags');
type KubectlEnvironment = Environment & { readonly [FLAGS]?: KubectlFlags };

/** An environment in which these flags stand in for kubectl's default. */
export function withKubectlFlags(env: Environment, flags: KubectlFlags): KubectlEnvironment {
  return { ...env, [FLAGS]: flags };
}

export const hasKubectlFlags = (env: KubectlEnvironment): boolean => FLAGS in env;

/**
 * kubectl's named or current context, or else the pod's own cluster. A kubeconfig that was asked for and
 * cannot be used is an error: falling back would rotate certificates in the wrong cluster.
 */
export async function listCurrentContext(
  env: KubectlEnvironment,
  remedy = env[FLAGS] ? 'name one with --context' : 'list "clusters" in the configuration',
): Promise<Listing> {
  const named = env[FLAGS]?.context;
  const files = kubectlFiles(env);
  if (files.length > 0) return listContext(files, remedy, named);

  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  // A printed command names the pod's own cluster as it would a context.
  if (host && port && (named ?? ownName(env)) === ownName(env))
    return ownCluster(`https://${isIPv6(host) ? `[${host}]` : host}:${port}`, env);
  const fault =
    named === undefined
      ? `no cluster to work on: ${remedy}`
      : `no kubeconfig to look for the context "${sanitised(named)}" in: give --kubeconfig`;
  throw new UsageError(`${fault}, set KUBECONFIG, or create ~/.kube/config`);
}

/** All of kubectl's contexts. */
export async function listKubectlContexts(env: Environment): Promise<Listing[]> {
  const config = mergeKubeconfigs(await Promise.all(kubectlFiles(env).map(readKubeconfig)));
  if (config.contexts.size === 0)
    throw new UsageError('kubectl has no context: give --kubeconfig, or set KUBECONFIG');
  return withDistinctNames([...config.contexts].map((each) => listingOf(config, ...each)));
}

function kubectlFiles(env: KubectlEnvironment): string[] {
  const { kubeconfig } = env[FLAGS] ?? {};
  if (kubeconfig) return [resolve(kubeconfig)];
  if (env.KUBECONFIG) {
    const files = env.KUBECONFIG.split(delimiter).filter((file) => existsSync(file));
    if (files.length > 0) return files.map((file) => resolve(file));
    throw new UsageError(`KUBECONFIG names no file that exists: ${shownPath(env.KUBECONFIG)}`);
  }
  const home = env.HOME ?? env.USERPROFILE;
  const file = home && join(home, '.kube', 'config');
  return file && existsSync(file) ? [file] : [];
}

/** The named context of these files, or else their current one. */
async function listContext(
  files: readonly string[],
  remedy: string,
  named?: string,
): Promise<Listing> {
  const config = mergeKubeconfigs(await Promise.all(files.map(readKubeconfig)));
  const name = named ?? config.currentContext;
  const context = name === undefined ? undefined : config.contexts.get(name);
  if (name === undefined || !context) {
    const fault = name ? `no context "${sanitised(name)}"` : 'no current-context';
    const advice =
      named === undefined
        ? `run "kubectl config use-context NAME", or ${remedy}`
        : `${remedy}; ${sanitised(suggest(named, [...config.contexts.keys()]))}`;
    throw new UsageError(`there is ${fault} in ${files.join(', ')}: ${advice}`);
  }
  return listingOf(config, name, context);
}

function listingOf(config: Kubeconfig, name: string, context: Entry): Listing {
  const credentials = orFailure(() => contextCredentials(config, context));
  const store = { kind: 'file', path: context.file, context: name } as const;
  return { name, labels: {}, source: context.file, store, credentials };
}

async function readKubeconfig(file: string): Promise<Kubeconfig> {
  try {
    return parseKubeconfig(await readCredentialFile(file), file);
  } catch (error) {
    throw error instanceof KubeError ? new UsageError(error.message) : error;
  }
}

const ownName = (env: Environment): string => env.CERTROTOR_CLUSTER_NAME || 'in-cluster';

function ownCluster(server: string, env: Environment): Listing {
  if (!URL.canParse(server)) {
    throw new UsageError('KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not an address');
  }
  return {
    name: ownName(env),
    labels: {},
    source: "the pod's service account",
    credentials: {
      server,
      ca: { file: `${SERVICE_ACCOUNT}/ca.crt` },
      login: { kind: 'tokenFile', file: `${SERVICE_ACCOUNT}/token` },
    },
  };
}

type HubSettings = Pick<FleetSettings, 'hub'>;

const latest = new WeakMap<HubSettings, Cluster>();

/**
 * The cluster that holds the others' Secrets. While its credentials are unchanged it is the same
 * object, and so keeps its token. Rejects with a `UsageError` if there is no hub to be found.
 */
export async function loadHub(config: HubSettings, env: Environment): Promise<Cluster> {
  return (await findHub(config, env)).cluster;
}

/** As `loadHub`, with the credentials. */
export async function findHub(
  config: HubSettings,
  env: Environment,
): Promise<{ cluster: Cluster; credentials: Listing['credentials'] }> {
  const listing = await listHub(config, env);
  const cluster = toCluster(listing, env, latest.get(config));
  latest.set(config, cluster);
  return { cluster, credentials: listing.credentials };
}

async function listHub({ hub }: HubSettings, env: KubectlEnvironment): Promise<Listing> {
  if (!hub)
    return listCurrentContext(env, env[FLAGS] ? undefined : 'set "hub" in the configuration');
  if (hub.type === 'kubeconfig') return listContext([hub.path], 'set "hub.context"', hub.context);
  const { name, region, roleArn } = hub;
  // The AWS SDK is slow to load.
  const { describeEksCluster } = await import('../../kube/auth/providers/eks/describe.js');
  const credentials = await describeEksCluster({ name, region, roleArn }).catch(asFailure);
  return { name, labels: {}, source: `the EKS cluster ${name}`, credentials };
}
