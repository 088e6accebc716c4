// What one visit reads of a cluster. Each thing is read once, however many ask for it. The reads
// are in no order, so whatever is to be written is read again first.
import type { Visit } from '../clusters/sessions.js';
import { idOf, type KubeApi, type NamespacedName } from '../kube/api.js';
import { KubeError, requestFailure } from '../kube/errors.js';
import type { Mirroring } from '../kube/mirrored.js';
import { namespaceIsGone } from '../kube/resources/core.js';
import { type Metadata, metadataOnly } from '../kube/resources/metadata.js';
import { type Secret, SECRETS } from '../kube/resources/secrets.js';
import { memoize, once } from '../util/memo.js';
import type { Clock } from '../util/time.js';
import {
  type Caller,
  type Destination,
  destinationsOf,
  hasShortName,
  serviceOf,
} from './caller.js';
import { callersIn, type CrdCache, type Inventory, takeInventory } from './inventory.js';
import { readInventory } from './lists.js';
import type { PodSpec } from './pods.js';
import { type Backend, type KubeService, readBackend } from './route.js';
import { RECORD_SUFFIX } from './secret.js';
import { isBehind, listWorkloads, type Workload } from './workloads.js';

export interface ClusterView extends Pick<Visit, 'cluster' | 'api'> {
  /** Given where the cluster is watched. */
  readonly mirroring?: Mirroring | undefined;
  /** By the cluster's clock. */
  now(): number;
  inventory(): Promise<Inventory>;
  /** Lists the callers after all, where the inventory came from the watches. False if it did not. */
  relist(): Promise<boolean>;
  namespaceIsGone(name: string): Promise<boolean>;
  /** The servers that these callers call. The default is all that the inventory now has. */
  destinations(callers?: readonly Caller[]): Promise<Destination[]>;
  backend(service: NamespacedName): Promise<Backend>;
  /** After pods were replaced. */
  forgetBackends(): void;
  workloads(namespace: string): Promise<Workload[] | KubeError>;
  /** Undefined if there is none. Rejects if it may not be read. */
  secret(at: NamespacedName): Promise<Secret | undefined>;
  /** What a later read, or the reply to a write, has shown. */
  note(at: NamespacedName, secret: Secret | undefined): void;
  /** After any other write to that Secret. */
  forget(at: NamespacedName): void;
  /** The names of the Secrets that may hold a certificate. */
  likelySecrets(namespace: string): Promise<string[]>;
}

export function createView(
  { cluster, api, mirroring }: Pick<ClusterView, 'cluster' | 'api' | 'mirroring'>,
  clock: Clock,
  cache?: CrdCache,
): ClusterView {
  const inventory = once(() => readInventory(api, cache, mirroring));
  let isRelisted = false;
  const secrets = new Map<string, Promise<Secret | undefined>>();
  const backends = new Map<string, Promise<Backend>>();
  const backend = byLocation((at) => readBackend(api, at), backends);

  return {
    cluster,
    api,
    now: () => clock.now() + api.clockOffset().offset,
    mirroring,
    inventory,
    async relist() {
      const { objects, unlistable, isUpdated } = await inventory();
      if (!isUpdated || isRelisted) return false;
      const listed = await takeInventory(api, cache);
      isRelisted = true;
      objects.clear();
      for (const [id, object] of listed.objects) objects.set(id, object);
      for (const [kind, error] of listed.unlistable) unlistable.set(kind, error);
      return true;
    },
    namespaceIsGone: memoize(Infinity, (name) => namespaceIsGone(api, name)),
    backend,
    secret: byLocation((at) => api.get(SECRETS, at), secrets),
    note: (at, secret) => void secrets.set(idOf(at), Promise.resolve(secret)),
    forget: (at) => void secrets.delete(idOf(at)),
    forgetBackends: () => backends.clear(),
    workloads: memoize(Infinity, (namespace) =>
      listWorkloads(api, namespace).catch(requestFailure),
    ),
    likelySecrets: memoize(Infinity, (namespace) => listLikelySecrets(api, namespace)),

    async destinations(given) {
      const callers = given ?? callersIn(await inventory());
      const outside = new Set<Caller>();
      const lookups = callers.filter(hasShortName).map(async (caller) => {
        const at = serviceOf(caller);
        if (at && !(await backend(at)).service) outside.add(caller);
      });
      await Promise.all(lookups);
      return destinationsOf(callers, (caller) => outside.has(caller));
    },
  };
}

/** A read may be begun ahead of its use, so its failure is only for whoever asks for it. */
function byLocation<T>(
  read: (at: NamespacedName) => Promise<T>,
  known: Map<string, Promise<T>>,
): (at: NamespacedName) => Promise<T> {
  return (at) => {
    const found = known.get(idOf(at)) ?? read(at);
    found.catch(() => undefined);
    known.set(idOf(at), found);
    return found;
  };
}

/** Managed fields show a Secret's key names, so passwords and Helm releases are not downloaded. */
async function listLikelySecrets(api: KubeApi, namespace: string): Promise<string[]> {
  const mayHoldCertificate = ({ managedFields = [] }: Metadata): boolean =>
    managedFields.length === 0 ||
    managedFields.some(({ fieldsV1 = {} }) =>
      /"f:data":.*(cert|crt|pem|tls|\bca\b)/i.test(JSON.stringify(fieldsV1)),
    );
  const listed = await api.list(
    { ...SECRETS, schema: metadataOnly },
    {
      namespace,
      metadataOnly: true,
      fieldSelector: 'type!=helm.sh/release.v1,type!=kubernetes.io/service-account-token',
    },
  );
  return listed
    .filter(({ metadata }) => mayHoldCertificate(metadata))
    .map(({ metadata }) => metadata.name)
    .filter((name) => !name.endsWith(RECORD_SUFFIX));
}

/** How the pods behind a Service are made. */
export interface PodSpecs {
  /** Of its pods, or else of the workloads that would make some. Empty: there is neither. */
  readonly specs: readonly PodSpec[];
  /** Why that is not known. */
  readonly refusal?: KubeError | undefined;
}

export async function workloadsBehind(
  view: ClusterView,
  service: KubeService,
): Promise<Workload[] | KubeError> {
  const { metadata, spec } = service;
  const all = Object.keys(spec.selector).length > 0 ? await view.workloads(metadata.namespace) : [];
  return all instanceof KubeError ? all : all.filter((each) => isBehind(service, each));
}

export async function podSpecsBehind(view: ClusterView, at: NamespacedName): Promise<PodSpecs> {
  const { service, pods } = await view.backend(at);
  if (!service || service instanceof KubeError) return { specs: [], refusal: service };
  if (!(pods instanceof KubeError) && pods.length > 0)
    return { specs: pods.map(({ spec }) => spec) };
  const workloads = await workloadsBehind(view, service);
  return {
    specs: workloads instanceof KubeError ? [] : workloads.map(({ spec }) => spec.template.spec),
    refusal: [pods, workloads].find((each) => each instanceof KubeError),
  };
}

/** A record that may not be read is no evidence. */
export function recordBeside(view: ClusterView, at: NamespacedName): Promise<Secret | undefined> {
  const name = at.name + RECORD_SUFFIX;
  return view.secret({ ...at, name }).catch((error: unknown) => void requestFailure(error));
}
