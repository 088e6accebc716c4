// Where an enrolled cluster's kubeconfig is kept: a Secret in the hub, or a file in a folder.

import { statSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { dirname, extname, join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { V1Secret } from '@kubernetes/client-node';
import { entriesOfSecret } from '../clusters/allow.js';
import type { CredentialLocation } from '../clusters/cluster.js';
import { couldHold } from '../clusters/selection.js';
import type { ClusterSource, KubeconfigSource, SecretsSource } from '../clusters/settings.js';
import { fileStore } from '../credentials/store.js';
import type { Action } from '../job/result.js';
import type { KubeApi, Model } from '../kube/api.js';
import { parseKubeconfig } from '../kube/auth/kubeconfig.js';
import { retryOnConflict } from '../kube/auth/replace-file.js';
import { KubeError } from '../kube/errors.js';
import { isLabel } from '../kube/names.js';
import { SECRETS, toBase64 } from '../kube/resources/secrets.js';
import { systemCode, UsageError } from '../util/errors.js';
import { type Labels, matchesSelector, parseSelector } from '../util/selector.js';
import { decodeText } from '../util/text.js';
import { digest } from '../util/values.js';
import { objectName, refusal } from './rbac.js';

export type WritableSource = KubeconfigSource | SecretsSource;

export interface Place {
  readonly source: WritableSource;
  /** Those that are stored with the credential. */
  readonly labels: Labels;
}

export interface StoreAccess {
  readonly useHub: <T>(work: (api: KubeApi) => Promise<T>) => Promise<T>;
  readonly actions: Action[];
  readonly isDryRun: boolean;
}

/** A folder need not exist yet. */
export function isWritable(source: ClusterSource): source is WritableSource {
  if (source.type !== 'kubeconfig') return source.type === 'secrets';
  const found = statSync(source.path, { throwIfNoEntry: false });
  return found ? found.isDirectory() : extname(source.path) === '';
}

/** Where a new cluster goes, and the labels that it needs there. Throws a `UsageError`. */
export function placeFor(
  sources: readonly ClusterSource[],
  cluster: string,
  labels: Labels,
): Place {
  const writable = sources.filter(isWritable);
  if (writable.length === 0)
    throw new UsageError(
      `there is nowhere to store the credential of "${cluster}"; add a folder (kubeconfig: ./clusters) or Secrets in the hub (secrets: {namespace: certrotor}) under "clusters"`,
    );
  const [first, ...others] = writable
    .map((source) => ({ source, labels: { ...labelsToMatch(source), ...labels } }))
    .filter((each) => couldHold(each.source, cluster, labels) && isSelected(each));
  if (!first)
    throw new UsageError(
      `no source under "clusters" would list "${cluster}"; compare --labels with the sources' labels, selector and contexts`,
    );
  if (others.some(({ source }) => !isDeepStrictEqual(source.labels, first.source.labels)))
    throw new UsageError(
      `sources with different labels could hold "${cluster}"; choose one by giving its labels in --labels`,
    );
  return first;
}

export function isSelected({ source, labels }: Place): boolean {
  return source.type !== 'secrets' || matchesSelector(parseSelector(source.selector), labels);
}

/** What a selector leaves no choice in. */
function labelsToMatch(source: WritableSource): Labels {
  const selector = source.type === 'secrets' ? parseSelector(source.selector) : [];
  return Object.fromEntries(
    selector.flatMap((each): [string, string][] => {
      if (each.operator === 'exists') return [[each.key, 'true']];
      const [only, another] = each.operator === 'in' ? each.values : [];
      return only !== undefined && another === undefined ? [[each.key, only]] : [];
    }),
  );
}

/** A context may be named anything, such as an ARN. */
export function locationIn(source: WritableSource, cluster: string): CredentialLocation {
  const words = cluster.toLowerCase().match(/[a-z\d]+/g) ?? [];
  const name =
    isLabel(cluster) && !cluster.startsWith('readme')
      ? cluster
      : [
          'cluster',
          ...words.slice(-4).map((word) => word.slice(0, 20)),
          digest(cluster).slice(0, 8),
        ].join('-');
  return source.type === 'secrets'
    ? { kind: 'secrets', namespace: source.namespace, name, key: source.key ?? 'value' }
    : { kind: 'file', path: join(source.path, `${name}.yaml`), context: cluster };
}

function nameOf(at: CredentialLocation): string {
  if (at.kind === 'awsSecretsManager') return at.arn;
  return at.kind === 'file' ? fileStore(at.path).object : objectName(SECRETS.kind, at);
}

/** Throws unless the source would read this kubeconfig, and nothing else is in its place. */
export async function checkPlace(
  { useHub }: StoreAccess,
  source: WritableSource,
  newAt: CredentialLocation | undefined,
  kubeconfig: string,
): Promise<void> {
  if (source.type === 'secrets') entriesOfSecret(kubeconfig, 'Its kubeconfig', source.allow);
  if (!newAt || newAt.kind === 'awsSecretsManager') return;
  const isTaken =
    newAt.kind === 'file'
      ? statSync(newAt.path, { throwIfNoEntry: false })
      : await useHub((hub) => hub.get(SECRETS, newAt));
  if (isTaken)
    throw refusal(`${nameOf(newAt)} is in the way. Remove it, or give the context another name.`);
}

export async function storeKubeconfig(
  access: StoreAccess,
  at: CredentialLocation,
  { text, labels, isNew }: { text: string; labels: Labels; isNew: boolean },
): Promise<void> {
  if (!access.isDryRun) {
    if (at.kind === 'secrets') await access.useHub((hub) => putSecret(hub, at, text, labels));
    else if (at.kind === 'file') await putFile(at.path, text, isNew).catch(cannotWrite(at));
  }
  const message = 'its address, its labels and a token that renews itself';
  const verb = isNew ? 'create' : 'update';
  access.actions.push({ verb, object: nameOf(at), reason: 'CredentialStored', message });
}

async function putSecret(
  hub: KubeApi,
  { namespace, name, key }: Readonly<Record<'namespace' | 'name' | 'key', string>>,
  text: string,
  labels: Labels,
): Promise<void> {
  const present = await hub.get(SECRETS, { namespace, name });
  if (present) {
    await hub.patch(SECRETS, present.metadata, [
      { op: 'add', path: `/data/${key}`, value: toBase64(text) },
      { op: 'add', path: '/metadata/labels', value: { ...present.metadata.labels, ...labels } },
    ]);
    return;
  }
  const secret = { metadata: { name, labels }, data: { [key]: toBase64(text) } };
  await hub.create(SECRETS, { namespace }, secret satisfies Model<V1Secret>);
}

async function putFile(path: string, text: string, isNew: boolean): Promise<void> {
  if (isNew) {
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    return writeFile(path, text, { flag: 'wx', mode: 0o600, flush: true });
  }
  await fileStore(path).open(async (stored) => {
    refuseIfShared(stored.bytes, path);
    await stored.replace(Buffer.from(text));
  });
}

export async function removeKubeconfig(access: StoreAccess, at: CredentialLocation): Promise<void> {
  const { useHub, actions, isDryRun } = access;
  if (at.kind === 'file') {
    await fileStore(at.path).open(({ bytes }) => refuseIfShared(bytes, at.path));
    if (!isDryRun) await rm(at.path).catch(cannotWrite(at));
  } else if (at.kind === 'secrets' && !isDryRun) {
    await retryOnConflict(() =>
      useHub(async (hub) => {
        const secret = await hub.get(SECRETS, at);
        if (secret) await hub.delete(SECRETS, secret.metadata);
      }),
    );
  }
  actions.push({
    verb: 'delete',
    object: nameOf(at),
    reason: 'Removed',
    message: 'its credential',
  });
}

function refuseIfShared(bytes: Buffer, path: string): void {
  if (parseKubeconfig(decodeText(bytes), path).contexts.size > 1)
    throw refusal(`${path} holds other contexts too. Take this one out of it by hand.`);
}

function cannotWrite(at: CredentialLocation): (error: unknown) => never {
  return (error) => {
    const code = systemCode(error);
    throw error instanceof KubeError || !code
      ? error
      : refusal(`Cannot write ${nameOf(at)} (${code}).`);
  };
}
