// One bundle in one namespace: read, decide, write, and again if someone else got there first.

import type { Run } from '../job/run.js';
import { KubeError, requestFailure } from '../kube/errors.js';
import { redact } from '../kube/redact.js';
import { NAMESPACES } from '../kube/resources/core.js';
import type { Metadata } from '../kube/resources/metadata.js';
import { reviewAccess } from '../kube/resources/reviews.js';
import { fromBase64 } from '../kube/resources/secrets.js';
import { type Bundle, effective, type FoundBundle, without } from '../pki/bundle.js';
import { matchesSelector } from '../util/selector.js';
import { plural } from '../util/words.js';
import type { TrustBundle } from './spec.js';
import { type NamespaceFailure, type SyncJournal } from './sync-result.js';
import {
  type ObjectChange,
  changeFor,
  disown,
  holdsField,
  type DesiredObject,
} from './targets-change.js';
import {
  type BundleObject,
  type Field,
  isAsWritten,
  marksOf,
  resourceOf,
  sectionOf,
} from './targets.js';

const MAX_ATTEMPTS = 5;

/** One attempt to bring one version of a bundle's content to a cluster. */
export interface SyncPass {
  readonly run: Run;
  readonly bundle: TrustBundle;
  /** Every bundle of this run. */
  readonly bundles: readonly TrustBundle[];
  readonly journal: SyncJournal;
  readonly certificates: Bundle;
  readonly fields: readonly Field[];
  readonly parse: (pem: string) => FoundBundle;
  /** Rejects unless the content is the same when it is read after this revision was. */
  readonly confirm: (revision: Metadata) => Promise<void>;
}

export function desiredIn(
  { bundle, bundles, fields }: SyncPass,
  { name: namespace, labels = {} }: Metadata,
): DesiredObject {
  const { kind, name } = bundle.target;
  const here = bundles.filter(({ target }) => matchesSelector(target.namespaceSelector, labels));
  const handedOverKeys = here
    .filter((other) => other !== bundle && other.target.kind === kind && other.target.name === name)
    .flatMap(({ target }) => (target.pkcs12 ? [target.key, target.pkcs12.key] : target.key));
  return {
    bundle: bundle.name,
    at: { namespace, name },
    fields: here.includes(bundle) ? fields : [],
    handedOverKeys,
  };
}

/** Rejects only with what ends the whole pass. `asksFirst` is for a dry run, in which no write is denied. */
export async function syncNamespace(
  pass: SyncPass,
  namespace: Metadata,
  { exists, asksFirst }: { readonly exists: boolean; readonly asksFirst: boolean },
): Promise<NamespaceFailure | undefined> {
  const { api } = pass.run;
  const { target } = pass.bundle;
  const at = { namespace: namespace.name, name: target.name };
  const object = `${target.kind}/${at.namespace}/${at.name}`;
  let desired = desiredIn(pass, namespace);
  const failure = (reason: NamespaceFailure['reason'], message: string): NamespaceFailure => ({
    namespace: at.namespace,
    lacking: desired.fields.length > 0,
    reason,
    message,
  });

  let hasCopy = exists;

  for (let attempt = 1; attempt <= MAX_ATTEMPTS; attempt++) {
    try {
      const read = exists || attempt > 1 ? await api.get(resourceOf(target), at) : undefined;
      hasCopy = read !== undefined && sectionOf(read, target.key) !== undefined;
      if (read && desired.fields.length === 0) {
        // It may have been labelled, and served by another run, since it was listed.
        const now = await api.get(NAMESPACES, { name: at.namespace });
        if (!now || now.metadata.deletionTimestamp) return undefined;
        desired = desiredIn(pass, now.metadata);
      }
      const change = changeFor(read, desired);
      if (!change) return undefined;
      if (read?.immutable && change.verb === 'update' && touchesData(change))
        return failure(
          'TargetImmutable',
          `${object} is immutable. Delete it, or pick another name.`,
        );

      if (asksFirst && !hasCopy) await foretellDenial(pass, at, change);
      const written = await write(pass, at, read, change);
      pass.journal.actions.push({ verb: change.verb, object, ...describe(pass, desired) });
      if (!written || desired.fields.every((field) => holdsField(written, field))) return undefined;
      const { resourceVersion } = written.metadata;
      await api.patch(resourceOf(target), { ...at, resourceVersion }, [disown(written, desired)]);
      return failure(
        'WriteRejected',
        `an admission controller altered what was written to ${object}`,
      );
    } catch (error) {
      const { code, message, detail } = requestFailure(error);
      if (detail === 'NamespaceGone') return undefined;
      if (detail === 'Denied' && !hasCopy && desired.fields.length > 0)
        return { ...failure('WriteRejected', message), isClosed: true };
      if (code !== 'Stale' && code !== 'NotFound')
        return failure(code === 'Rejected' ? 'WriteRejected' : code, message);
    }
  }
  return failure('NotSettled', `${object} keeps changing. Something else is writing to it.`);
}

async function foretellDenial(
  { run, bundle }: SyncPass,
  { namespace, name }: DesiredObject['at'],
  { verb }: ObjectChange,
): Promise<void> {
  const answer = await reviewAccess(run.api, {
    ...(verb === 'create' ? { verb } : { verb: 'patch', name }),
    group: '',
    resource: resourceOf(bundle.target).plural,
    namespace,
  }).catch((error: unknown) => void requestFailure(error));
  if (!answer?.denied) return;
  const reason = redact(answer.reason ?? 'it gives no reason');
  throw new KubeError('Rejected', `an authorizer denies the write: ${reason}`, 'Denied');
}

function touchesData({ set, removed }: ObjectChange & { verb: 'update' }): boolean {
  return set.length + removed.length > 0;
}

function describe(
  { certificates, bundle }: SyncPass,
  { fields }: DesiredObject,
): Pick<SyncJournal['actions'][number], 'reason' | 'message'> {
  if (fields.length === 0)
    return {
      reason: 'BundleRemoved',
      message: `take ${bundle.name} out: the namespace no longer matches`,
    };
  const keys = fields.map(({ key }) => key).join(' and ');
  const message = `put ${plural(certificates.length, 'certificate')} in ${keys}`;
  return { reason: 'BundleWritten', message };
}

async function write(
  pass: SyncPass,
  at: DesiredObject['at'],
  read: BundleObject | undefined,
  change: ObjectChange,
): Promise<BundleObject | undefined> {
  const { api } = pass.run;
  const resource = resourceOf(pass.bundle.target);
  if (change.verb === 'create')
    return api.create(resource, { namespace: at.namespace }, change.body);

  const { gains, loses } =
    read && change.verb === 'update' ? effectOf(pass, read, change) : { gains: [], loses: true };
  if (read && loses) await pass.confirm(read.metadata);
  const revision = { ...at, resourceVersion: change.resourceVersion };
  if (change.verb === 'delete') return api.delete(resource, revision).then(() => undefined);

  let refusal: KubeError | undefined;
  try {
    return await api.patch(resource, revision, change.operations);
  } catch (error) {
    refusal = requestFailure(error);
    throw error;
  } finally {
    // After any other failure the patch may have landed, and only its reply been lost.
    if (refusal?.code !== 'Rejected' && refusal?.code !== 'Forbidden')
      for (const { fingerprint } of gains) pass.journal.added.add(fingerprint);
  }
}

/** The certificates that the object's readers gain, and whether they may lose any. */
function effectOf(
  { bundle: { target }, certificates, parse }: SyncPass,
  object: BundleObject,
  { set, removed }: ObjectChange & { verb: 'update' },
): { readonly gains: Bundle; readonly loses: boolean } {
  if (set.length === 0) return { gains: [], loses: removed.length > 0 };
  // A truststore is not parsed. It holds what the PEM does if both are as we left them.
  const marks = marksOf(object.metadata);
  const store = target.pkcs12?.key;
  if (store && set.includes(store)) {
    if (![store, target.key].every((key) => isAsWritten(object, marks, key)))
      return { gains: certificates, loses: true };
  }
  const value = object.data?.[target.key] ?? '';
  const found = parse(target.kind === 'Secret' ? fromBase64(value) : value);
  return {
    gains: without(certificates, effective(found)),
    loses: removed.length > 0 || without(found.certificates, certificates).length > 0,
  };
}
