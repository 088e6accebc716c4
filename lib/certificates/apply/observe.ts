import { namespaceMissing } from '../../job/failure.js';
import { GRANT_RIGHTS } from '../../job/remedy.js';
import type { NamespacedName } from '../../kube/api.js';
import { KubeError, requestFailure } from '../../kube/errors.js';
import { namespaceIsGone } from '../../kube/resources/core.js';
import { writerOf } from '../../kube/resources/metadata.js';
import { dataField, type Secret, SECRETS, secretText } from '../../kube/resources/secrets.js';
import type { Caller } from '../../servers/caller.js';
import { gitApplierOfSecret } from '../../servers/gitops/applier.js';
import { type Inventory, isWhole, refresh } from '../../servers/inventory.js';
import { KINDS, objectName } from '../../servers/kinds.js';
import { demandOf, MAX_SEARCHED } from '../../servers/locate-secret.js';
import { mountsOf, secretsOf } from '../../servers/pods.js';
import { type Backend, podsIn } from '../../servers/route.js';
import { awaitedKeys, CA_KEY, entriesOfSecret, examine, PAUSED } from '../../servers/secret.js';
import { type ClusterView, podSpecsBehind } from '../../servers/view.js';
import type { SigningRequest } from '../issuer.js';
import type { Verdict } from '../plan/checks/verdict.js';
import { entryNames } from '../plan/facts/layout.js';
import type { Inputs } from '../plan/situation.js';
import type { Snapshot, StoredSecret } from '../plan/snapshot.js';
import { decodeRecord, recordLocation, recordObject, wasRestored } from '../record/format.js';
import { decodeMark } from '../record/mark.js';
import type { RotationRecord } from '../record/record.js';
import type { CertificateRun } from '../run.js';
import type { CertificateSpec } from '../spec.js';
import {
  type Identity,
  identityOf,
  relevantObjects,
  selectCallers,
  type Selection,
} from './attribution.js';

/** A snapshot, and the revisions that any write decided from it must rest on. */
export interface Observation {
  readonly snapshot: Snapshot & Selection;
  readonly secret: Secret | undefined;
  readonly recordSecret: Secret | undefined;
  readonly identity: Identity;
  /** The checks that were left out for want of a right. */
  readonly warnings: readonly string[];
}

export interface Look {
  readonly observation: Observation;
  readonly verdict: Verdict;
}

export interface PlannersLook extends Look {
  /** What it drew that verdict from. */
  readonly inputs: Inputs;
}

/**
 * Reads the Secret and then the record, after the targets that the inventory already has. The
 * order matters. Trust flows from the record to the Secret to the targets, so each thing read is
 * at least as new as what it will be used to write, and that write's resourceVersion does the rest.
 * A first look takes them from the view instead, and `settle` knows how little may rest on that.
 */
export async function observe(
  run: CertificateRun,
  inventory: Inventory,
  spec: CertificateSpec,
  { isFirstLook = false } = {},
): Promise<Observation> {
  const { api, view, neighbours } = run;
  const { namespace } = spec.secret;
  const read = (at: NamespacedName): Promise<Secret | undefined> =>
    isFirstLook ? view.secret(at) : api.get(SECRETS, at);

  const secret = await read(spec.secret).catch(async (error: unknown) => {
    // Without the namespace, its Role is missing too.
    const forbidden = error instanceof KubeError && error.code === 'Forbidden';
    throw forbidden && (await namespaceIsGone(api, namespace))
      ? namespaceMissing(namespace)
      : error;
  });
  const recordSecret = await read(recordLocation(spec));
  const isGone = (): Promise<boolean> =>
    isFirstLook ? view.namespaceIsGone(namespace) : namespaceIsGone(api, namespace);
  if (!(secret && recordSecret) && (await isGone())) throw namespaceMissing(namespace);
  if (!isFirstLook) {
    view.note(spec.secret, secret);
    view.note(recordLocation(spec), recordSecret);
  }

  const record = recordSecret && decodeRecord(secretText(recordSecret), recordObject(spec));
  const stored = secret && toStored(secret, record, spec);
  const identity = identityOf(spec, stored, record);

  // Only the leaf tells which of the CRDs that were not downloaded depend on it.
  const outlines = relevantObjects(inventory, spec, identity).filter((target) => {
    const id = objectName(target);
    return (
      inventory.objects.has(id) &&
      !isWhole(inventory.objects.get(id)) &&
      !inventory.unreadable.has(id)
    );
  });
  if (outlines.length > 0) {
    await refresh(api, inventory, outlines);
    return observe(run, inventory, spec, { isFirstLook });
  }

  const selection = selectCallers(inventory, {
    spec,
    server: identity,
    neighbours,
    now: view.now(),
  });
  const hasLeaf = Boolean(identity.chains[0]?.length);
  const { warnings, ...checked } = await crossCheck(view, spec, selection, hasLeaf, record);
  const request = await readRequest(run, spec, record);
  const restore =
    record && wasRestored(recordSecret.metadata)
      ? recordSecret.metadata.resourceVersion
      : undefined;

  return {
    snapshot: { ...selection, ...checked, secret: stored, record, restore, request },
    secret,
    recordSecret,
    identity,
    warnings,
  };
}

/**
 * Reads everything anew. Undefined if the Secret changed meanwhile: beside a newer record, it would
 * look as if someone had undone another run's switch.
 */
export async function observeAgain(
  run: CertificateRun,
  inventory: Inventory,
  spec: CertificateSpec,
  identity: Identity | undefined,
): Promise<Observation | undefined> {
  const { api } = run;
  await refresh(api, inventory, relevantObjects(inventory, spec, identity));
  const observation = await observe(run, inventory, spec);
  const secret = await api.get(SECRETS, spec.secret);
  return secret?.metadata.resourceVersion === observation.secret?.metadata.resourceVersion
    ? observation
    : undefined;
}

function toStored(
  secret: Secret,
  record: RotationRecord | undefined,
  spec: CertificateSpec,
): StoredSecret {
  const { metadata, type } = secret;
  const data = secretText(secret);
  const { cert, key, ca } = entryNames(data, spec, record?.layout);
  const writers = [cert, ca].map((entry) => writerOf(metadata, dataField(entry)));
  return {
    type,
    data,
    immutable: secret.immutable ?? false,
    paused: metadata.annotations?.[PAUSED] === 'true',
    metadata,
    mark: decodeMark(spec, metadata.annotations),
    writer: writers.find((each) => each && !each.guessed) ?? writers[0],
    git: gitApplierOfSecret(metadata, [cert, key, ca, CA_KEY]),
  };
}

async function readRequest(
  run: CertificateRun,
  { issuer }: CertificateSpec,
  record: RotationRecord | undefined,
): Promise<SigningRequest | undefined> {
  const order = record?.order;
  return order && !order.chain && issuer?.deferred ? issuer.answer(order.key, run) : undefined;
}

/** Begins to read what a certificate's first look will ask for, so that it takes one round trip. */
export function readAhead(view: ClusterView, spec: CertificateSpec): void {
  readSecretsAhead(view, spec);
  for (const at of spec.services) void view.backend(at);
}

export function readSecretsAhead(view: ClusterView, spec: CertificateSpec): void {
  for (const at of [spec.secret, recordLocation(spec)]) void view.secret(at);
}

/**
 * What is looked at only when the Secret or the callers give cause. Each read may lack its right,
 * and is then left out with a warning.
 */
async function crossCheck(
  view: ClusterView,
  spec: CertificateSpec,
  { targets, unlisted }: Selection,
  hasLeaf: boolean,
  record: RotationRecord | undefined,
): Promise<Pick<Snapshot, 'missingServices' | 'servedFrom' | 'mounted'> & { warnings: string[] }> {
  const callers = [...targets, ...unlisted];
  // An uninstall takes the Secret or the webhooks along, and leaves the CRDs.
  if (hasLeaf && callers.some(({ source }) => !KINDS[source.kind].outlivesProduct))
    return { warnings: [] };

  const backends = await Promise.all(spec.services.map((at) => view.backend(at)));
  const unread = backends.map(({ service }) => service).find((each) => each instanceof KubeError);
  if (unread && unread.code !== 'Forbidden') throw unread;
  const warnings = unread
    ? [
        `Whether the product is installed was judged by its callers alone: ${unread.message}. ${GRANT_RIGHTS}`,
      ]
    : [];
  const isMissing = ({ service }: Backend): boolean =>
    !service ||
    (!(service instanceof KubeError) && service.metadata.deletionTimestamp !== undefined);
  const missingServices = unread
    ? undefined
    : spec.services.filter((_, index) => backends[index] && isMissing(backends[index]));
  if (hasLeaf || record || spec.createSecret === 'always' || callers.length === 0)
    return { missingServices, warnings };

  const mounted = await mountedBehind(view, spec, backends);
  const servedFrom = await findAccepted(view, spec, callers).catch(requestFailure);
  if (!(servedFrom instanceof KubeError)) return { missingServices, mounted, servedFrom, warnings };
  if (!mounted)
    warnings.push(
      `The callers trust a CA, and this Secret had no certificate. Check that it is the one that the pods mount, since no other could be looked at: ${servedFrom.message}.`,
    );
  return { missingServices, mounted, warnings };
}

async function mountedBehind(
  view: ClusterView,
  { services, secret }: CertificateSpec,
  backends: readonly Backend[],
): Promise<Snapshot['mounted']> {
  const own = services.filter(({ namespace }) => namespace === secret.namespace);
  const specs = (await Promise.all(own.map((at) => podSpecsBehind(view, at)))).flatMap(
    (each) => each.specs,
  );
  if (specs.length === 0) return undefined;
  const pods = backends.flatMap(podsIn);
  const waiting = pods.every(({ status }) => status.phase === 'Pending') ? pods : [];
  const awaited = waiting
    .flatMap(({ spec }) => mountsOf(spec))
    .filter((mount) => !mount.optional && awaitedKeys({}, [mount]));
  return {
    secrets: specs.flatMap((spec) => secretsOf(spec)),
    awaited: awaited.map((mount) => mount.secret),
  };
}

/** Another Secret of the namespace, with a certificate that these callers accept. */
async function findAccepted(
  view: ClusterView,
  { secret }: CertificateSpec,
  callers: readonly Caller[],
): Promise<string | undefined> {
  const { hosts, trust } = demandOf(callers);
  if (trust.length === 0) return undefined;
  const others = (await view.likelySecrets(secret.namespace)).filter(
    (name) => name !== secret.name,
  );
  for (const name of others.slice(0, MAX_SEARCHED)) {
    const entries = entriesOfSecret(name, await view.secret({ ...secret, name }));
    const evidence = examine(entries, hosts, trust);
    if (evidence?.named && evidence.trusted) return name;
  }
  return undefined;
}
