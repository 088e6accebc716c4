import type { KubeApi } from '../../kube/api.js';
import { requestFailure } from '../../kube/errors.js';
import { claimIn, releaseClaim } from '../../kube/resources/claims.js';
import { SECRETS } from '../../kube/resources/secrets.js';
import { TARGET_TYPES } from '../../servers/kinds.js';
import type { Observation } from './observe.js';
import { secretObject } from '../plan/situation.js';
import type { CertificateSpec } from '../spec.js';
import type { Progress } from './progress.js';

/**
 * Gives back the fields that this run has taken from an owner who applies them, or an earlier one that
 * died first. `stale` asks for another look, and what is warned of waits for the next run.
 */
export async function releaseClaims(
  api: KubeApi,
  spec: CertificateSpec,
  { snapshot, objects, secret }: Observation,
  progress: Progress,
): Promise<{ stale: boolean; warnings: string[] }> {
  const targets = [...new Set(snapshot.targets.map(({ object }) => object))].flatMap((object) => {
    const target = objects.get(object);
    return target
      ? { object, resource: TARGET_TYPES[target.kind].resource, at: target, claim: target.claim }
      : [];
  });
  const secrets = secret
    ? [
        {
          object: secretObject(spec),
          resource: SECRETS,
          at: secret.metadata,
          claim: claimIn(secret.metadata),
        },
      ]
    : [];

  const outcome = { stale: false, warnings: new Array<string>() };
  for (const { object, resource, at, claim } of [...secrets, ...targets]) {
    if (!progress.applied.has(object) && !(claim.isApplied && claim.release)) continue;
    try {
      await releaseClaim(api, resource, at, claim);
      progress.applied.delete(object);
      const message =
        "give up the ownership of its fields, so that its owner's next apply succeeds";
      progress.actions.push({ verb: 'update', object, reason: 'OwnershipReleased', message });
    } catch (error) {
      const { code, message } = requestFailure(error);
      if (code === 'Stale') outcome.stale = true;
      else if (code !== 'NotFound')
        outcome.warnings.push(
          `The next server-side apply of ${object} may conflict with certrotor: ${message}`,
        );
    }
  }
  return outcome;
}
