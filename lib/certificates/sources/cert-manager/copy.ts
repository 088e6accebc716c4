// Injection from a Secret that is no Certificate's. Someone else rotates that, so CAs are only added.

import { judgeServer, type Sight } from '../../../servers/verdict.js';
import { idOf } from '../../../servers/server.js';
import { type FindingRun, resultOf } from '../source.js';
import { timeIn } from '../../run.js';
import type { Action, Result } from '../../../job/result.js';
import { requestFailure } from '../../../kube/errors.js';
import { releaseClaim } from '../../../kube/resources/claims.js';
import { SECRETS, secretText, toBase64 } from '../../../kube/resources/secrets.js';
import {
  objectName,
  TARGET_TYPES,
  type TargetObject,
  writeBundles,
} from '../../../servers/kinds.js';
import {
  type Bundle,
  bundlePem,
  effective,
  readBundle,
  union,
  without,
} from '../../../pki/bundle.js';
import { isExpired, readCertificates } from '../../../pki/certificate.js';
import { covers } from '../../../pki/names.js';
import type { Unaccounted } from './injection.js';

/** With `mayWrite` false it only judges. */
export async function copyCas(
  run: FindingRun,
  { callers, source }: Unaccounted,
  mayWrite: boolean,
): Promise<Result> {
  const [{ object: name, source: target }] = callers;
  if ('reason' in source) {
    // A CRD outlives its chart, and its Certificate with it.
    const isLeftOver = target.kind === 'CustomResourceDefinition' && source.reason !== 'NotServed';
    const status = isLeftOver ? ({ state: 'Skipped', reason: 'NotInstalled' } as const) : undefined;
    return resultOf(run, { name, state: 'Broken', ...source, ...status });
  }
  const secret = await run.api.get(SECRETS, source);
  const data = secret ? secretText(secret) : {};
  const { now } = timeIn(run);
  const alive = (cas: Bundle): Bundle => cas.filter((ca) => !isExpired(ca, now));
  const cas = alive(readCertificates(data['ca.crt'] ?? ''));
  const updates = callers
    .filter(({ bundle }) => mayWrite && without(cas, effective(bundle)).length > 0)
    .map((caller) => ({ caller, pem: bundlePem(union(cas, alive(caller.trust))) }));
  const bundles = updates.map(({ caller, pem }) => ({
    path: caller.field.path,
    value: toBase64(pem),
  }));
  const actions = bundles.length > 0 ? await write(run, target, bundles, idOf(source)) : [];

  const after = callers.map((caller) => {
    const pem = actions.length > 0 && updates.find((each) => each.caller === caller)?.pem;
    return pem ? { ...caller, bundle: readBundle(pem) } : caller;
  });
  const chain = readCertificates(data['tls.crt'] ?? '');
  const sight: Sight = callers.some(({ host }) => chain[0] && covers(chain[0].names, host))
    ? { kind: 'seen', chain, where: `in the Secret ${idOf(source)}` }
    : { kind: 'unseen', why: 'no Certificate is for its host' };
  const server = { name, service: undefined, callers: after, unverified: [] };
  const { state, reason, message, first } = judgeServer({ server, sight, now, isDue: () => false });
  const { notBefore, notAfter } = first?.certificate ?? {};
  return { ...resultOf(run, { name, state, reason, message, notBefore, notAfter }), actions };
}

async function write(
  { api }: FindingRun,
  target: TargetObject,
  bundles: Parameters<typeof writeBundles>[2],
  secret: string,
): Promise<Action[]> {
  const type = TARGET_TYPES[target.kind];
  try {
    await writeBundles(api, target, bundles);
  } catch (error) {
    if (requestFailure(error).code === 'Stale') return [];
    throw error;
  }
  const written = target.claim.isApplied ? await type.get(api, target.name) : undefined;
  if (written) await releaseClaim(api, type.resource, written, written.claim).catch(requestFailure);
  const message = `add the CAs of the Secret ${secret}`;
  return [{ verb: 'update', object: objectName(target), reason: 'TrustPublished', message }];
}
