import { createHash, createHmac, timingSafeEqual } from 'node:crypto';
import type { Environment } from '../../kube/auth/credentials.js';
import { UsageError } from '../../util/errors.js';
import { placeOf, type SecretRef, secretText } from '../../util/secret.js';

/** Whoever holds one cluster's token can try guesses at the key offline. */
const MIN_SECRET_LENGTH = 16;

/** The token that speaks for one cluster or, with `undefined`, for the whole fleet. */
export function clusterToken(cluster: string | undefined, key: string): string {
  const scope = cluster === undefined ? 'certrotor/v1/fleet' : `certrotor/v1/cluster/${cluster}`;
  return createHmac('sha256', key).update(scope).digest('hex');
}

/**
 * The address for a sender that cannot set headers. With `undefined` for the cluster it is the
 * fleet's, for a PingSource or a Trigger. It is a credential: never log it.
 */
export function sinkAddress(base: string, cluster: string | undefined, key: string): string {
  const url = new URL(base);
  if (cluster === undefined) url.searchParams.delete('cluster');
  else url.searchParams.set('cluster', cluster);
  url.searchParams.set('token', clusterToken(cluster, key));
  return url.href;
}

export function sameSecret(a: string, b: string): boolean {
  const digest = (text: string): Buffer => createHash('sha256').update(text).digest();
  return timingSafeEqual(digest(a), digest(b));
}

/** One value a line, the current one first: the others stay valid while senders move over. */
export async function readSecrets(
  ref: SecretRef,
  env: Environment,
): Promise<[string, ...string[]]> {
  const place = placeOf(ref);
  const text = await secretText(ref, env);
  const [current, ...earlier] = text?.split('\n').flatMap((line) => line.trim() || []) ?? [];
  const advice = 'make a secret with `openssl rand -hex 32`';
  if (current === undefined)
    throw new UsageError(`${place} is ${text === undefined ? 'not set' : 'empty'}; ${advice}`);
  if ([current, ...earlier].some(({ length }) => length < MIN_SECRET_LENGTH))
    throw new UsageError(`${place} has a line of under ${MIN_SECRET_LENGTH} characters; ${advice}`);
  return [current, ...earlier];
}

/** The current value. Rejects with a `UsageError` that names the place. */
export async function readSecret(ref: SecretRef, env: Environment): Promise<string> {
  return (await readSecrets(ref, env))[0];
}
