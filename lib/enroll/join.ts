// Enrolls one cluster. Every step looks before it writes, so a second run finishes the first.

import { isDeepStrictEqual } from 'node:util';
import type { Cluster } from '../clusters/cluster.js';
import { DEFAULT_RENEW } from '../clusters/settings.js';
import { inspectCredential } from '../credentials/inspect.js';
import { signIn } from '../credentials/job.js';
import { renewalPermissions, subjectOf } from '../credentials/permissions.js';
import type { Permission, Subject } from '../job/permission.js';
import type { NamespacedName } from '../kube/api.js';
import { atAddressOf, type Credentials } from '../kube/auth/credentials.js';
import { userInfoOf } from '../kube/resources/reviews.js';
import { metadataFor } from '../manifests/manifest.js';
import { everyItem, type JobConfig, jobConfigFor } from '../sweep/job-config.js';
import { cleanupPermissionsFor, hubPermissions, permissionsFor } from '../sweep/jobs.js';
import { UsageError } from '../util/errors.js';
import type { Labels } from '../util/selector.js';
import { installCrds } from './crds.js';
import { provenToken, proveRights, unlessUnauthorized } from './credential.js';
import { type Installation, installationsIn, withRunningConfig } from './installation.js';
import { addressOf, kubeconfigOf } from './kubeconfig.js';
import {
  enrolled,
  enrollmentName,
  type Member,
  type MemberRun,
  type Outcome,
  type Request,
  requireSameCluster,
} from './members.js';
import { accountIn, areOurs, clusterId, STORED_IN, storeId } from './owner.js';
import {
  ACCOUNTS,
  create,
  ENROLLED_BY,
  enrolledObjects,
  type Grant,
  type RbacObject,
  remove,
  grant,
  refusal,
} from './rbac.js';
import { checkPlace, locationIn, type Place, storeKubeconfig } from './store.js';

/** Every cluster has it, and only administrators can run a pod there under the account. */
const DEFAULT_NAMESPACE = 'kube-system';
const LOOPBACK = /^https?:\/\/(localhost|127\.[\d.]+|\[::1\])([:/]|$)/;

export interface Joining extends Member {
  /** Omitted where the credential is not for `enroll` to make. */
  readonly place?: Place | undefined;
}

interface Shared extends Request {
  readonly namespace?: string | undefined;
  /** The cluster that has each account, by its UID. */
  readonly accounts: Map<string, string>;
  readonly makeNamespace?: ((name: string) => Promise<void>) | undefined;
  /** In the hub. */
  readonly installation: Installation | undefined;
}

export function sameAs(name: string): Outcome {
  return {
    state: 'Skipped',
    reason: 'SameCluster',
    message: `It is the same cluster as "${name}".`,
  };
}

export async function join(run: MemberRun, member: Joining, shared: Shared): Promise<Outcome> {
  // Asked first, so that a context that cannot be used fails with its own cause.
  const administrator = await userInfoOf(run.api);
  const address = member.admin.credentials?.();
  if (!address) throw refusal('The context has no address.');
  await requireSameCluster(run, member);
  const { place, listed } = member;
  const name = enrollmentName(shared, member);
  const found = await enrolledObjects(run.api, name);
  const holder = shared.accounts.get(accountIn(found)?.metadata.uid ?? '') ?? member.admin.name;
  if (holder !== member.admin.name) return sameAs(holder);
  const joiner = { run, shared, name, address, listed, found };
  if (place) return withOwnToken(joiner, member, place);
  return listed ? withListedCredential(joiner, listed, administrator?.username) : withChart(joiner);
}

interface Joiner {
  readonly run: MemberRun;
  readonly shared: Shared;
  readonly name: string;
  /** The administrator's. */
  readonly address: Credentials;
  readonly listed: Cluster | undefined;
  /** What the cluster has under that name, which may be another fleet's. */
  readonly found: readonly RbacObject[];
}

/** Gives the objects that this enrollment has already. */
async function claim(
  { run, shared: { config, force }, name, listed, found }: Joiner,
  subject: Subject,
): Promise<readonly RbacObject[]> {
  if (await areOurs(run, found, { config, listed, subject })) return found;
  if (!force)
    throw refusal(
      `It is enrolled as ${name} for a credential that this configuration does not list, such as another fleet's. Enroll it beside that with another --name, or replace that with --force.`,
    );
  await remove(run, found);
  return [];
}

function rightsFor(work: JobConfig, extra: readonly Permission[]): Permission[] {
  return permissionsFor({ ...work, watch: true }, [...extra, ...cleanupPermissionsFor(work)]);
}

interface Equipment extends Omit<Grant, 'name' | 'inUse'>, Pick<Installation, 'running'> {
  readonly existing: readonly RbacObject[];
}

/** Grants what `manifests` would print for these labels, with the given permissions on top. */
async function equip(
  { run, shared: { config, installation }, name }: Joiner,
  labels: Labels,
  { existing, running = installation?.running, ...given }: Equipment,
): Promise<{ permissions: Permission[]; warnings: string[] }> {
  const work = jobConfigFor(config, labels);
  const permissions = rightsFor(work, given.permissions);
  // A chart without `clusters` has its own cluster for a hub.
  const asHub = running && !running.clusters ? hubPermissions(running) : [];
  const inUse = running ? rightsFor(jobConfigFor(running, labels), asHub) : [];
  const warnings = await grant(run, { ...given, name, permissions, inUse }, existing);
  if (work.certManager) await installCrds(run, name);
  if (everyItem(work).length === 0 && everyItem(config).length > 0)
    warnings.push('No clusterSelector matches its labels, so nothing is kept there.');
  return { permissions, warnings };
}

async function withOwnToken(
  joiner: Joiner,
  { admin, listed }: Member,
  { source, labels }: Place,
): Promise<Outcome> {
  const { run, shared, name, address } = joiner;
  const earlier = listed?.enrollment;
  const namespace = earlier?.account.namespace ?? shared.namespace ?? DEFAULT_NAMESPACE;
  const subject = { kind: 'ServiceAccount', namespace, name } as const;
  const at = listed?.store ?? locationIn(source, admin.name);
  const cluster = await addressOf(address);
  const draft = {
    cluster: admin.name,
    account: { namespace, name, uid: '' },
    isHub: false,
    labels: source.type === 'secrets' ? {} : labels,
  };
  await checkPlace(run, source, listed ? undefined : at, kubeconfigOf(cluster, 'token', draft));

  const existing = await claim(joiner, subject);
  const uid = await accountUid(run, subject, source);
  const holder = shared.accounts.get(uid) ?? admin.name;
  if (holder !== admin.name) return sameAs(holder);
  if (uid) shared.accounts.set(uid, holder);

  const renew = source.renew ?? DEFAULT_RENEW;
  const { permissions, warnings } = await equip(
    joiner,
    { ...labels, ...source.labels },
    { subject, existing, permissions: renewalPermissions(renew, subject) },
  );

  const isHub = source.type === 'secrets' && (await isTheHub(run, subject, uid));
  const enrollment = { ...draft, account: { namespace, name, uid }, isHub };
  const before = earlier?.account.uid === uid ? listed?.credentials?.() : undefined;
  const stored = before?.login.kind === 'token' ? before.login.token : undefined;
  const { token, expiresAt } = run.isDryRun
    ? { token: stored ?? '', expiresAt: undefined }
    : await provenToken(run, { address, account: subject, renew, permissions, stored });

  const isStored =
    before &&
    token === stored &&
    isDeepStrictEqual(enrollment, earlier) &&
    Object.entries(labels).every(([key, value]) => listed?.labels[key] === value) &&
    (isHub || isDeepStrictEqual(cluster, await addressOf(before)));
  if (!isStored) {
    if (source.type === 'secrets') await shared.makeNamespace?.(source.namespace);
    const text = kubeconfigOf(cluster, token, enrollment);
    await storeKubeconfig(run, at, { text, labels, isNew: !listed });
  }
  if (shared.installation && !isHub && LOOPBACK.test(address.server))
    warnings.push(
      "Its address is on loopback, which the hub's pod cannot dial. Enroll it with a context that has an address for the hub, or install the chart in it.",
    );
  return enrolled(run, 'Its credential works, and renews itself.', warnings, expiresAt);
}

/** By its account, since a cluster that was restored from the hub's backup has the hub's other UIDs. */
function isTheHub(
  { api, useHub }: MemberRun,
  account: NamespacedName,
  uid: string,
): Promise<boolean> {
  return useHub(async (hub) =>
    uid
      ? (await hub.get(ACCOUNTS, account))?.metadata.uid === uid
      : (await clusterId(hub)) === (await clusterId(api)),
  );
}

/** Makes the account if it is missing. Its UID is empty in a dry run. */
async function accountUid(
  run: MemberRun,
  { kind, namespace, name }: Subject & { readonly kind: 'ServiceAccount' },
  source: Place['source'],
): Promise<string> {
  const find = async (): Promise<string | undefined> => {
    const found = await run.api.get(ACCOUNTS, { namespace, name });
    if (!found || found.metadata.labels?.[ENROLLED_BY] === name) return found?.metadata.uid;
    throw refusal(`The account ${namespace}/${name} is someone else's. Choose another --name.`);
  };
  const present = await find();
  if (present !== undefined) return present;

  const metadata = metadataFor(name, namespace);
  const labels = { ...metadata.labels, [STORED_IN]: await storeId(run, source) };
  const manifest = { apiVersion: 'v1', kind, metadata: { ...metadata, labels } };
  // Another context of this run may lead to the same cluster.
  const uid = await create(run, name, manifest).catch(async (error: unknown) => {
    const found = await find();
    if (found) return found;
    throw error;
  });
  return uid ?? '';
}

/** For a cluster whose credential is another tool's or was made by hand, and stays as it is. */
async function withListedCredential(
  joiner: Joiner,
  listed: Cluster,
  administrator: string | undefined,
): Promise<Outcome> {
  const { run, address } = joiner;
  const own = listed.credentials?.();
  // A stored entry could name a proxy and a CA of its own, and so be told any answer.
  const credentials = own && atAddressOf(address, own);
  const user =
    credentials && (await signIn(run, credentials, userInfoOf).catch(unlessUnauthorized));
  if (!user)
    throw refusal(
      `The cluster does not say whose the credential in ${listed.source} is. Remove that entry, and enroll makes a new one.`,
    );
  if (user.username === administrator)
    throw refusal(
      `${listed.source} holds the administrator's own credential. Take it out of "clusters", and list a folder or "secrets" there for enroll to fill.`,
    );
  const held = await inspectCredential(credentials);
  const toRenew =
    held && held.kind !== 'unrenewable'
      ? renewalPermissions(listed.renewal?.renew, subjectOf(held))
      : [];
  const subject = { kind: 'User', name: user.username } as const;
  const { permissions, warnings } = await equip(joiner, listed.labels, {
    subject,
    existing: await claim(joiner, subject),
    permissions: toRenew,
  });
  if (!run.isDryRun) await proveRights(run, credentials, permissions);
  return enrolled(run, `It keeps the credential in ${listed.source}.`, warnings, held?.expiresAt);
}

/** For a configuration without `clusters`, which runs in the cluster itself and needs no credential. */
async function withChart(joiner: Joiner): Promise<Outcome> {
  const { run } = joiner;
  const [found, another] = await installationsIn(run.api, 'standalone');
  if (!found || another)
    throw refusal(
      `The configuration lists no "clusters", so it is for the chart in this cluster, which has ${found ? 'several releases' : 'no release'} of it. For a hub, add clusters: [{secrets: {namespace: certrotor}}].`,
    );
  const permissions = hubPermissions(joiner.shared.config);
  const chart = await withRunningConfig(run.api, found).catch((error: unknown) => {
    throw error instanceof UsageError ? refusal(error.message) : error;
  });
  const existing = await claim(joiner, found.subject);
  const { warnings } = await equip(joiner, {}, { ...chart, permissions, existing });
  return enrolled(run, "The chart's account has its rights.", warnings);
}
