// A certificate's CAs from many clusters, and which of them may go to the others.

import { isConfined } from '../certificates/plan/facts/confinement.js';
import type { CertificateSpec } from '../certificates/spec.js';
import { ReconcileError } from '../job/failure.js';
import { certrotor, toDo } from '../job/remedy.js';
import type { Status } from '../job/result.js';
import type { Sweep } from '../job/run.js';
import { KubeError } from '../kube/errors.js';
import type { Bundle } from '../pki/bundle.js';
import { UsageError } from '../util/errors.js';
import { matchesSelector } from '../util/selector.js';
import { listOf } from '../util/words.js';
import { type ManagedCas, readManagedCas } from './read-source.js';
import { type Part, sizeOf } from './render.js';
import type { BundleSource } from './spec.js';

/** What one cluster may send to the others, so that it cannot fill their bundle. */
const LIMIT_PER_CLUSTER = { certificates: 50, bytes: 64 * 1024 };
const MOST_NAMED = 5;

export type CertificateSource = Extract<BundleSource, { type: 'certificate' }>;

export interface Contribution extends ManagedCas {
  readonly cluster: string;
  readonly certificate: string;
  readonly shareable: Bundle;
  readonly localOnly: readonly string[];
}

/** Fails if any cluster that may have the certificate cannot tell: its clients would be cut off. */
export async function gather(
  sweep: Sweep,
  source: CertificateSource,
  spec: CertificateSpec,
): Promise<Contribution[]> {
  const selectors = [source.clusters, spec.clusterSelector];
  const visit = sweep.visitor();
  const chosen = sweep.fleet.all.filter(
    ({ labels, unreadable }) =>
      unreadable ?? selectors.every((selector) => matchesSelector(selector, labels)),
  );
  const outcomes = await Promise.all(
    chosen.map(async (cluster) => {
      const { name } = cluster;
      try {
        if (cluster.unreadable) throw unlisted(name, spec);
        const cas = await visit(cluster, ({ api }) => readManagedCas(api, name, spec)).catch(
          unreachable(`The CAs of ${spec.name} in ${name}`),
        );
        return contribution(name, cas, source, spec);
      } catch (error) {
        if (error instanceof ReconcileError) return { cluster: name, error };
        throw error;
      }
    }),
  );

  const [first, ...others] = outcomes.filter((outcome) => 'error' in outcome);
  if (!first) return outcomes.filter((outcome) => 'shareable' in outcome);
  const more =
    others.length > 0
      ? `Also at fault: ${listOf(
          others.map(({ cluster }) => cluster),
          MOST_NAMED,
        )}. `
      : '';
  throw new ReconcileError(
    first.error.reason,
    `${first.error.message}\n${more}To go on without a cluster, leave it out of the source's clusterSelector.`,
  );
}

/** For `catch`: another cluster's failure must not pass for one of the cluster being written. */
export function unreachable(what: string): (error: unknown) => never {
  return (error) => {
    if (!(error instanceof KubeError || error instanceof UsageError)) throw error;
    const cause = error.message.replace(/\.$/, '');
    throw new ReconcileError('SourceUnreachable', `${what} could not be read: ${cause}.`);
  };
}

function unlisted(place: string, { name }: CertificateSpec): ReconcileError {
  return new ReconcileError(
    'SourceUnreachable',
    `The clusters of ${place} could not be listed, and any of them may have a CA of ${name}.`,
  );
}

function contribution(
  cluster: string,
  cas: ManagedCas,
  { insecureAllowUnconstrained }: CertificateSource,
  spec: CertificateSpec,
): Contribution {
  const shareable = cas.certificates.filter(
    (ca) => insecureAllowUnconstrained || isConfined(ca, spec),
  );
  if (
    shareable.length > LIMIT_PER_CLUSTER.certificates ||
    sizeOf(shareable) > LIMIT_PER_CLUSTER.bytes
  ) {
    const retire = certrotor('retire', spec.name, '--wait', '--cluster', cluster);
    throw new ReconcileError(
      'SourceTooLarge',
      `${cas.place} has ${shareable.length} CAs in ${sizeOf(shareable)} bytes, and one cluster may add ${LIMIT_PER_CLUSTER.certificates} in ${LIMIT_PER_CLUSTER.bytes}. Find out who put them there.${spec.mode === 'manage' ? ` ${toDo('drop them', retire)}` : ''}`,
    );
  }
  const localOnly = cas.certificates
    .filter((ca) => !shareable.includes(ca))
    .map(({ fingerprint }) => fingerprint);
  return { ...cas, cluster, certificate: spec.name, shareable, localOnly };
}

export interface Share {
  readonly parts: readonly Part[];
  /** The other clusters that have CAs which may not come here. */
  readonly withholding: readonly Contribution[];
}

export function shareOf(destination: string, contributions: readonly Contribution[]): Share {
  return {
    parts: contributions.map(({ cluster, place, certificates, shareable }) => ({
      place,
      certificates: cluster === destination ? certificates : shareable,
    })),
    withholding: contributions.filter(
      ({ cluster, localOnly }) => cluster !== destination && localOnly.length > 0,
    ),
  };
}

export function unconstrained(withholding: readonly Contribution[]): Status | undefined {
  if (withholding.length === 0) return undefined;
  const reason = 'UnconstrainedCA';
  const lasting = withholding.filter(
    ({ newest, localOnly }) => !newest || localOnly.includes(newest),
  );
  const list = (those: readonly Contribution[]): string =>
    listOf(
      those.map(({ certificate, cluster }) => `${certificate} in ${cluster}`),
      MOST_NAMED,
    );
  if (lasting.length === 0) {
    return {
      state: 'Rotating',
      reason,
      message: `Left out: the CAs without name constraints of ${list(withholding)}. Confined CAs are replacing them, and this ends when they are retired.`,
    };
  }
  return {
    state: 'Broken',
    reason,
    message: `Left out: the CAs of ${list(lasting)}, which could vouch for names other than their certificate's. Set ca.nameConstraints: true on the certificate, and reconcile. If every cluster may speak for any name, set insecureAllowUnconstrained: true on the source instead.`,
  };
}
