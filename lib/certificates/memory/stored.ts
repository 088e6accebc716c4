// A verdict as it is stored beside the record, for a process that keeps nothing.
import { z } from 'zod';
import { fromBase64, type Secret } from '../../kube/resources/secrets.js';
import { NO_NAMES } from '../../pki/names.js';
import { MINUTE } from '../../util/time.js';
import { digest, parseJson } from '../../util/values.js';
import { type CacheEntry, VERDICT_KEY } from '../record/cache.js';
import type { NewVerdict, RememberedVerdict } from './verdict.js';

const strings = z.array(z.string());
const time = z.number().optional();
const stored = z.object({
  from: z.number(),
  until: z.number(),
  traits: z.object({ names: z.object({ dns: strings, ip: strings }), keyIds: strings }),
  issuer: z.string(),
  backends: z.string(),
  pods: z.array(
    z.object({
      at: z.object({ namespace: z.string(), name: z.string() }),
      port: z.number(),
      witness: z.string(),
      call: z.object({ key: z.string(), timeout: z.number().max(MINUTE) }).optional(),
    }),
  ),
  results: z.array(
    // Strict, so that a result with anything else to say is not stored.
    z.strictObject({
      state: z.literal('Healthy'),
      reason: z.enum(['Valid', 'NoTargets']),
      message: z.string().regex(/^(\n|\P{C})*$/u),
      ready: z.boolean().optional(),
      failsNoHook: z.boolean().optional(),
      fingerprint: z.string().optional(),
      notBefore: time,
      notAfter: time,
      rotatedAt: time,
      revisitAt: time,
      stored: z
        .strictObject({
          state: z.literal('Healthy'),
          notBefore: time,
          notAfter: time,
          restartedAt: time,
        })
        .optional(),
    }),
  ),
});

/** The seal comes first. It covers the text too, so an entry that was edited is for no objects. */
const SEAL_LENGTH = 64;

export function verdictToCache(verdict: NewVerdict): CacheEntry | undefined {
  const ofRun = { cluster: undefined, kind: undefined, name: undefined, actions: undefined };
  const results = verdict.results.map((result) => ({ ...result, ...ofRun }));
  const json = JSON.stringify({ ...verdict, results });
  const { data } = stored.safeParse(parseJson(json));
  if (!data) return undefined;
  const text = JSON.stringify(data);
  const sealed = `${digest(verdict.objects + text)} ${text}`;
  return {
    key: VERDICT_KEY,
    text: sealed,
    message: 'note that all is well, and on what that rests',
  };
}

export function verdictIn(record: Secret | undefined): RememberedVerdict | undefined {
  const sealed = fromBase64(record?.data?.[VERDICT_KEY]);
  const text = sealed.slice(SEAL_LENGTH + 1);
  const { data } = text ? stored.safeParse(parseJson(text)) : {};
  return (
    data && {
      ...data,
      traits: { ...data.traits, names: { ...NO_NAMES, ...data.traits.names } },
      isFor: (objects) => sealed.startsWith(digest(objects + text)),
    }
  );
}
