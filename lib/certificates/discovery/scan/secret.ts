// Looks for a Service's certificate with whatever rights there are, and says what was refused.

import type { KubeApi, NamespacedName } from '../../../kube/api.js';
import { KubeError, requestFailure } from '../../../kube/errors.js';
import { SECRETS } from '../../../kube/resources/secrets.js';
import { memoize } from '../../../util/memo.js';
import { listOf } from '../../../util/words.js';
import { signsFor } from '../authority.js';
import type { FoundCaller } from '../callers.js';
import { gatherFacts } from '../facts.js';
import { type NamespaceReader, readNamespace } from '../namespace.js';
import { type CalledService, calledService, findServing } from '../serving-secret.js';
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

async function search(
  reader: LenientReader,
  { namespace, name }: NamespacedName,
  callers: readonly FoundCaller[],
): Promise<Look> {
  const called = calledService(name, callers);
  const serving = await findServing(reader, called);
  if (!('stored' in serving)) {
    const doubt = serving.kind === 'none' ? await doubtOfNone(reader, called) : serving.why;
    return { sight: doubt ? { kind: 'unseen', why: doubt } : { kind: 'none', why: serving.why } };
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
  return {
    sight: { kind: 'seen', chain, where: `in the Secret ${id}` },
    secret: { id, metadata: stored.secret.metadata, chain, facts, hasRecord, hasItsKey },
  };
}

/** A certificate that is wrong in every way is not recognised, and yet may be the one served. */
async function doubtOfNone(
  reader: LenientReader,
  { name, hosts, trust }: CalledService,
): Promise<string | undefined> {
  const mounts = (await reader.backend(name))?.mounts;
  if (!mounts && reader.refusals.size > 0)
    return 'no Secret was found to hold it, and what its pods mount could not be read';
  const mounted = await Promise.all((mounts ?? []).map(({ secret }) => reader.secret(secret)));
  const suspects = mounted
    .filter((stored) => stored.keys.length > 0 || stored.data['tls.crt'])
    .filter((stored) => !signsFor(stored, hosts, trust))
    .map((stored) => stored.name);
  return suspects.length > 0
    ? `its pods mount the Secret ${listOf(suspects)}, which holds no pair that its callers would accept`
    : undefined;
}
