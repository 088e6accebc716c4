// What discover reads of one namespace. Each thing is read once, however many Services ask.

import { ReconcileError } from '../job/failure.js';
import type { KubeApi } from '../kube/api.js';
import { requestFailure } from '../kube/errors.js';
import { type Secret, SECRETS, secretText } from '../kube/resources/secrets.js';
import { memoize, once } from '../util/memo.js';
import { likelyNames, MAX_SEARCHED } from '../certificates/observe/likely-secrets.js';
import { decodeRecord } from '../certificates/record/format.js';
import type { RotationRecord } from '../certificates/record/record.js';
import { RECORD_SUFFIX } from '../certificates/spec.js';
import { namesCa } from '../certificates/discovery/authority.js';
import { type Mount, mountsOf, PODS, SERVICES, WORKLOADS } from './pods.js';
import { readStored, type Stored } from '../certificates/discovery/stored.js';

type Strings = Readonly<Record<string, string>>;

export interface PodTemplate {
  /** As `restart` names the workload. */
  readonly id: string;
  readonly labels: Strings;
  readonly mounts: readonly Mount[];
}

export interface ServiceMounts {
  /** The Service's own. */
  readonly annotations: Strings;
  /** Undefined: no pod or workload was found. */
  readonly mounts: readonly Mount[] | undefined;
}

export interface Search {
  readonly secrets: readonly Stored[];
  /** The names of those that were over the limit. */
  readonly unread: readonly string[];
}

export interface NamespaceReader {
  /** Undefined, for both: there is no such Service. */
  service(name: string): Promise<Readonly<Record<'annotations' | 'selector', Strings>> | undefined>;
  backend(service: string): Promise<ServiceMounts | undefined>;
  /** The mounts of the pods with these labels. Undefined if there is no such pod. */
  running(selector: Strings): Promise<Mount[] | undefined>;
  templates(): Promise<PodTemplate[]>;
  secret(name: string): Promise<Stored>;
  /** The Secrets that may hold a certificate. */
  search(): Promise<Search>;
  hasRecord(secret: string): Promise<boolean>;
  /** Undefined if there is none that can be read. */
  record(secret: string): Promise<RotationRecord | undefined>;
}

export function readNamespace(api: KubeApi, namespace: string): NamespaceReader {
  const templates = once(() => listTemplates(api, namespace));
  const serviceNamed = memoize(Infinity, async (name) => {
    const found = await api.get(SERVICES, { namespace, name });
    return found && { ...found.metadata, ...found.spec };
  });
  const secret = memoize(Infinity, async (name) =>
    readStored(name, await api.get(SECRETS, { namespace, name })),
  );

  // A record that cannot be read is no evidence, and without evidence less is managed.
  const recordOf = (name: string): Promise<Secret | undefined> =>
    api
      .get(SECRETS, { namespace, name: name + RECORD_SUFFIX })
      .catch((error: unknown) => void requestFailure(error));

  const mountsOfPods = memoize(Infinity, async (labelSelector) => {
    const fieldSelector = 'status.phase!=Succeeded,status.phase!=Failed';
    const pods = await api.list(PODS, { namespace, labelSelector, fieldSelector });
    return pods.length > 0 ? pods.flatMap(({ spec }) => mountsOf(spec)) : undefined;
  });

  async function running(selector: Strings): Promise<Mount[] | undefined> {
    const pairs = Object.entries(selector).map((pair) => pair.join('='));
    return pairs.length > 0 ? mountsOfPods(pairs.join(',')) : undefined;
  }

  async function planned(selector: Strings): Promise<Mount[] | undefined> {
    const wanted = Object.entries(selector);
    if (wanted.length === 0) return undefined;
    const selected = (await templates()).filter(({ labels }) =>
      wanted.every(([key, value]) => labels[key] === value),
    );
    return selected.length > 0 ? selected.flatMap(({ mounts }) => mounts) : undefined;
  }

  return {
    templates,
    secret,
    service: serviceNamed,
    running,
    backend: memoize(Infinity, async (name) => {
      const service = await serviceNamed(name);
      if (!service) return undefined;
      const { annotations, selector } = service;
      return { annotations, mounts: (await running(selector)) ?? (await planned(selector)) };
    }),
    search: once(async () => {
      const names = await likelyNames(api, namespace);
      // Those that are called a CA come first, since to miss one is to miss an owner.
      names.sort((a, b) => Number(namesCa(b)) - Number(namesCa(a)));
      const secrets = await Promise.all(names.slice(0, MAX_SEARCHED).map(secret));
      return { secrets, unread: names.slice(MAX_SEARCHED) };
    }),
    hasRecord: (name) => recordOf(name).then(Boolean),
    record: memoize(Infinity, async (name) => {
      const stored = await recordOf(name);
      try {
        return stored && decodeRecord(secretText(stored), name);
      } catch (error) {
        if (error instanceof ReconcileError) return undefined;
        throw error;
      }
    }),
  };
}

async function listTemplates(api: KubeApi, namespace: string): Promise<PodTemplate[]> {
  const lists = WORKLOADS.map(async (resource) =>
    (await api.list(resource, { namespace })).map(({ metadata, spec: { template } }) => ({
      id: `${resource.kind.toLowerCase()}/${metadata.name}`,
      labels: template.metadata.labels,
      mounts: mountsOf(template.spec),
    })),
  );
  return (await Promise.all(lists)).flat();
}
