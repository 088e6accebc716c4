// The managed fields of what certrotor writes. It keeps none that would fail an owner's apply, and
// holds on to those that an apply would otherwise delete.
import type { KubeApi, Resource } from '../../kube/api.js';
import { requestFailure } from '../../kube/errors.js';
import { type Claim, claimIn, releaseClaim, sharing } from '../../kube/resources/claims.js';
import type { FieldPath, Metadata } from '../../kube/resources/metadata.js';
import { dataField, type Secret, SECRETS, secretText } from '../../kube/resources/secrets.js';
import type { Caller } from '../../servers/caller.js';
import { type CallerObject, KINDS, objectName } from '../../servers/kinds.js';
import { CA_KEY } from '../../servers/secret.js';
import { groupBy } from '../../util/values.js';
import { entryNames } from '../plan/facts/layout.js';
import { secretObject } from '../plan/situation.js';
import type { Progress } from '../run.js';
import type { CertificateSpec } from '../spec.js';
import type { Observation } from './observe.js';

/** A Secret or a target, as it was read. */
export interface Written {
  readonly object: string;
  readonly resource: Resource<unknown>;
  readonly at: Metadata;
  readonly claim: Claim;
}

export function writtenTarget(target: CallerObject): Written {
  const { kind, metadata, claim } = target;
  return { object: objectName(target), resource: KINDS[kind].resource, at: metadata, claim };
}

export function writtenSecret(spec: CertificateSpec, secret: Secret): Written {
  const { cert, key, ca } = entryNames(secretText(secret), spec, undefined);
  const claim = claimIn(secret.metadata, [cert, key, ca, CA_KEY].map(dataField));
  return { object: secretObject(spec), resource: SECRETS, at: secret.metadata, claim };
}

export interface Claimed extends Written {
  /** What a sync would delete, were it taken out of Git. */
  readonly unshared: readonly FieldPath[];
}

export function claimedTargets(targets: readonly Caller[]): Claimed[] {
  return groupBy(targets, ({ object }) => object).map((own) => ({
    ...writtenTarget(own[0].source),
    unshared: own.flatMap(({ git }) => git?.unshared ?? []),
  }));
}

export function claimedIn(spec: CertificateSpec, { snapshot, secret }: Observation): Claimed[] {
  const unshared = snapshot.secret?.git?.unshared ?? [];
  return [
    ...(secret ? [{ ...writtenSecret(spec, secret), unshared }] : []),
    ...claimedTargets(snapshot.targets),
  ];
}

const RELEASED = {
  reason: 'OwnershipReleased',
  message: "give up the ownership of its fields, so that its owner's next apply succeeds",
} as const;
const SHARED = {
  reason: 'OwnershipShared',
  message: 'share the ownership of what Git applies, so that it stays when it is taken out of Git',
} as const;

/**
 * Gives back the fields that this run has taken from an owner who applies them, or an earlier one that
 * died first. `stale` asks for another look, and what is warned of waits for the next run.
 */
export async function settleClaims(
  api: KubeApi,
  objects: readonly Claimed[],
  progress: Progress,
  isLeaving = false,
): Promise<{ stale: boolean; warnings: string[] }> {
  const outcome = { stale: false, warnings: new Array<string>() };
  for (const { object, resource, at, claim, unshared } of objects) {
    const isShared = unshared.length > 0 && !isLeaving;
    const release = [
      ...(claim.isApplied || progress.applied.has(object) ? claim.release : []),
      ...(isShared ? [sharing(resource.apiVersion, unshared)] : []),
    ];
    // A plan sees no claim of the writes that it only foretells.
    if (release.length === 0 && !progress.applied.has(object)) continue;
    try {
      await releaseClaim(api, resource, at, { release });
      progress.applied.delete(object);
      progress.actions.push({ verb: 'update', object, ...(isShared ? SHARED : RELEASED) });
    } catch (error) {
      const { code, message } = requestFailure(error);
      if (code === 'Stale') outcome.stale = true;
      else if (code !== 'NotFound')
        outcome.warnings.push(
          `The managed fields of ${object} could not be changed, so its next server-side apply may ${isShared ? 'delete what is taken out of Git' : 'conflict with certrotor'}: ${message}`,
        );
    }
  }
  return outcome;
}
