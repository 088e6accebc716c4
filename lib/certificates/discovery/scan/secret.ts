// Looks for a Service's certificate with whatever rights there are, and says what was refused.

import type { KubeApi, NamespacedName } from '../../../kube/api.js';
import { KubeError, requestFailure } from '../../../kube/errors.js';
import { SECRETS } from '../../../kube/resources/secrets.js';
import { memoize } from '../../../util/memo.js';
import type { FoundCaller } from '../../../servers/caller.js';
import { gatherFacts } from '../facts.js';
import { type NamespaceReader, readNamespace } from '../../../servers/view.js';
import {
  type CalledService,
  calledService,
  findServing,
  type NoSecret,
  type Serving,
} from '../../../servers/locate-secret.js';
import type { Observation } from './observation.js';

type Look = Pick<Observation, 'sight' | 'secret' | 'awaited'>;

export interface LenientReader extends NamespaceReader {
  /** The requests for Services, pods and workloads that have failed so far, by resource. */
  readonly refusals: ReadonlyMap<string, string>;
}

/** A Secret can be found by its content alone, so no other refusal ends the search. */
export function readLeniently(api: KubeApi, namespace: string): LenientReader {
  const refusals = new Map<string, string>();
  const note = (resource: string, error: unknown): void =>
    void refusals.set(resource, requestFailure(error).message);
  const list: KubeApi['list'] = (resource, options) =>
    api.list(resource, options).catch((error: unknown) => {
      if (resource.plural === SECRETS.plural) throw error;
      note(resource.plural === 'pods' ? 'pods' : 'workloads', error);
      return [];
    });
  const reader = readNamespace({ ...api, list }, namespace);
  const backend = memoize(Infinity, (name) =>
    reader.backend(name).catch((error: unknown) => {
      note('Service', error);
      return { annotations: {}, mounts: undefined };
    }),
  );
  return { ...reader, backend, refusals };
}

export async function lookAtSecret(
  reader: LenientReader,
  service: NamespacedName,
  callers: readonly FoundCaller[],
): Promise<Look> {
  if (!(await reader.backend(service.name))) return { sight: { kind: 'no-service' } };
  if (callers.length === 0) return { sight: { kind: 'none', why: 'no caller verifies it' } };
  const look = await search(reader, service, callers).catch(requestFailure);
  return look instanceof KubeError ? { sight: { kind: 'unseen', why: look.message } } : look;
}

/** A certificate of no use is evidence here, where the question is whether calls fail. */
async function findEvenSpoilt(
  reader: NamespaceReader,
  server: CalledService,
): Promise<Serving | NoSecret> {
  const found = await findServing(reader, server);
  if ('stored' in found || !found.spoilt) return found;
  const { secret, evidence } = found.spoilt;
  const serving = await findServing(reader, server, { secret, isAsked: true });
  return 'stored' in serving ? { ...serving, evidence } : found;
}

async function search(
  reader: LenientReader,
  { namespace, name }: NamespacedName,
  callers: readonly FoundCaller[],
): Promise<Look> {
  const serving = await findEvenSpoilt(reader, calledService(name, callers));
  if (!('stored' in serving)) {
    const isBlind = reader.refusals.size > 0 && !(await reader.backend(name))?.mounts;
    const why = 'no Secret was found to hold it, and what its pods mount could not be read';
    return { sight: serving.kind === 'none' && isBlind ? { kind: 'unseen', why } : serving };
  }
  const { stored, evidence, hasRecord } = serving;
  const id = `${namespace}/${stored.name}`;
  if (!evidence || !stored.secret) {
    const why = `the Secret ${id}, which its pods mount, ${stored.secret ? 'is empty' : 'does not exist'}`;
    const isRequired = serving.mounts.some(({ optional }) => !optional);
    return { sight: { kind: 'unseen', why }, awaited: isRequired ? id : undefined };
  }
  const { chain, paired: hasItsKey } = evidence;
  const facts = gatherFacts(serving, callers);
  // It may be left from an earlier install, beside a server that works.
  if (facts.mount === 'none' && facts.trust === 'other' && !facts.isOurs) {
    const why = `the Secret ${id} has its name, but no pod mounts that and no caBundle trusts it`;
    return { sight: { kind: 'unseen', why } };
  }
  return {
    sight: { kind: 'seen', chain, where: `in the Secret ${id}` },
    secret: { id, metadata: stored.secret.metadata, chain, facts, hasRecord, hasItsKey },
  };
}
