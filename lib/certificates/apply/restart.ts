import type { KubeApi } from '../../kube/api.js';
import { requestFailure } from '../../kube/errors.js';
import { annotatePods, type WorkloadObject, WORKLOADS } from '../../kube/resources/workloads.js';
import type { Rollable } from '../plan/snapshot.js';
import type { CertificateSpec, Workload } from '../spec.js';
import type { Step } from '../plan/step.js';
import type { Progress } from '../run.js';

export interface ReadWorkload extends Rollable {
  readonly kind: Workload['kind'];
  /** Or why it could not be read. */
  readonly found: WorkloadObject | string;
}

/** One for each certificate, since a pod may mount several. */
function annotationOf({ name }: CertificateSpec): string {
  return `restart.certrotor/${name}`;
}

export function readWorkloads(api: KubeApi, spec: CertificateSpec): Promise<ReadWorkload[]> {
  return Promise.all(
    spec.restart.map(async ({ kind, namespace, name }) => {
      const read = await api
        .get(WORKLOADS[kind], { namespace, name })
        .catch((error: unknown) => requestFailure(error).message);
      const rolledFor =
        typeof read === 'object'
          ? read.spec.template.metadata.annotations?.[annotationOf(spec)]
          : undefined;
      return { object: `${kind}/${namespace}/${name}`, kind, found: read, rolledFor };
    }),
    // One that does not exist yet will start with the new leaf.
  ).then((all) =>
    all.flatMap(({ found, ...rest }) => (found === undefined ? [] : { ...rest, found })),
  );
}

export async function rollWorkloads(
  api: KubeApi,
  spec: CertificateSpec,
  workloads: readonly ReadWorkload[],
  progress: Progress,
  { objects, fingerprint, reason, message }: Step & { kind: 'restart' },
): Promise<void> {
  for (const { object, kind, found } of workloads.filter((each) => objects.includes(each.object))) {
    if (typeof found === 'string') {
      progress.restartFailures.set(object, found);
      continue;
    }
    try {
      await annotatePods(api, WORKLOADS[kind], found, { [annotationOf(spec)]: fingerprint });
      progress.actions.push({ verb: 'update', object, reason, message });
    } catch (error) {
      const failure = requestFailure(error);
      if (failure.code !== 'Stale' && failure.code !== 'NotFound')
        progress.restartFailures.set(object, failure.message);
    }
  }
}
