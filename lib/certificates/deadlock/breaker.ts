// `breakDeadlock`: a gap is open only while one run works on one certificate.

import type { Status } from '../../job/result.js';
import { requestFailure } from '../../kube/errors.js';
import { NAMESPACES } from '../../kube/resources/core.js';
import { userInfoOf } from '../../kube/resources/self-review.js';
import { objectName, type TargetObject } from '../../kube/resources/targets.js';
import { once } from '../../util/memo.js';
import { listOf } from '../../util/words.js';
import type { Progress } from '../apply/progress.js';
import type { Inventory } from '../observe/inventory.js';
import { markKeyOf } from '../observe/mark-format.js';
import type { Observation } from '../observe/observe.js';
import { type CertificateSpec, RECORD_SUFFIX } from '../plan/spec.js';
import type { CertificateRun } from '../run.js';
import { closeGap, openGap } from './gap.js';
import { NAME_LABEL, type Passage, type WayName, WAYS } from './ways.js';

/** An API server learns of the gap through a watch. These add up to about eight seconds. */
const TRIES = { most: 12, step: 100 };
const CLOSING_TRIES = 5;

export interface Breaker {
  /** After a write that the certificate's own webhook has blocked. False: it is not to be tried again. */
  force(observation: Observation): Promise<boolean>;
  /** Closes this run's gaps, and any that an earlier one left. Resolves with a verdict if one stays open. */
  close(): Promise<Status | undefined>;
}

/** The certificate's webhooks that fail closed on Secrets, by their configuration. */
export function guardsIn({ snapshot, objects }: Observation): Map<TargetObject, string[]> {
  const guards = new Map<TargetObject, string[]>();
  for (const { object, webhook, guardsSecrets } of snapshot.targets) {
    const target = objects.get(object);
    if (target && webhook && guardsSecrets)
      guards.set(target, [...(guards.get(target) ?? []), webhook]);
  }
  return guards;
}

export function breakerFor(
  { api, clock, mode, signal }: CertificateRun,
  spec: CertificateSpec,
  inventory: Inventory,
  { actions }: Progress,
): Breaker {
  const { namespace, name } = spec.secret;
  const id = markKeyOf(spec, 'gap');
  const passage: Passage = { id, namespace, secrets: [name, name + RECORD_SUFFIX] };
  const touched = new Map<string, TargetObject>();
  let tries = 0;

  const whatTheServerAllows = once(async () => {
    const [user, home] = await Promise.all([
      userInfoOf(api),
      api.get(NAMESPACES, { name: namespace }),
    ]);
    const ways: WayName[] = [
      ...(user ? (['condition'] as const) : []),
      ...(home?.metadata.labels?.[NAME_LABEL] === namespace ? (['namespace'] as const) : []),
      'policy',
    ];
    return { user: user?.username ?? '', ways };
  });

  async function open(target: TargetObject, webhooks: string[]): Promise<void> {
    const object = objectName(target);
    const { user, ways } = await whatTheServerAllows();
    // Before the write, whose reply may be lost.
    touched.set(object, target);
    for (const way of ways) {
      if (await openGap(api, target, passage, { way, webhooks }, user)) {
        const message = `let ${WAYS[way].admits} past ${listOf(webhooks)}`;
        actions.push({ verb: 'update', object, reason: 'GapOpened', message });
        return;
      }
      await closeGap(api, target, passage);
    }
  }

  /** Why it is still open, if it is. */
  async function close(target: TargetObject): Promise<string | undefined> {
    for (let attempt = 1; ; attempt++) {
      try {
        const message = 'close the gap, so that the webhook is as it was';
        if (await closeGap(api, target, passage))
          actions.push({
            verb: 'update',
            object: objectName(target),
            reason: 'GapClosed',
            message,
          });
        return undefined;
      } catch (error) {
        const { code, message } = requestFailure(error);
        if (code !== 'Stale' || attempt === CLOSING_TRIES) return `It cannot be closed: ${message}`;
      }
    }
  }

  return {
    async force(observation) {
      if (!spec.breakDeadlock || ++tries > TRIES.most) return false;
      for (const [target, webhooks] of guardsIn(observation)) {
        if (target.annotations?.[id] !== undefined) continue;
        await open(target, webhooks).catch((error: unknown) => {
          if (requestFailure(error).code !== 'Stale') throw error;
        });
      }
      await clock.sleep(tries * TRIES.step, signal).catch(() => undefined);
      return true;
    },
    async close() {
      for (const [object, target] of inventory.objects)
        if (target.annotations?.[id] !== undefined) touched.set(object, target);
      const lines: string[] = [];
      for (const [object, target] of touched) {
        const why =
          mode === 'apply' && spec.mode === 'manage'
            ? await close(target)
            : 'A reconcile that manages it closes that.';
        if (why)
          lines.push(
            `${object} still has the gap that breakDeadlock opened, as its annotation ${id} says. ${why}`,
          );
      }
      return lines.length > 0
        ? { state: 'Broken', reason: 'GapOpen', message: lines.join('\n') }
        : undefined;
    },
  };
}
