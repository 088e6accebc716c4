// `breakDeadlock`: a gap is open only while one run works on one certificate.

import type { Status } from '../../../job/result.js';
import { KubeError, requestFailure } from '../../../kube/errors.js';
import { NAME_LABEL, NAMESPACES } from '../../../kube/resources/core.js';
import { userInfoOf } from '../../../kube/resources/reviews.js';
import { isBlamedBy } from '../../../servers/admission.js';
import { type Caller, callersOf, guardsSecrets } from '../../../servers/caller.js';
import type { Inventory } from '../../../servers/inventory.js';
import { type CallerObject, objectName } from '../../../servers/kinds.js';
import { once } from '../../../util/memo.js';
import { SECOND } from '../../../util/time.js';
import { markKeyOf } from '../../record/mark.js';
import type { CertificateRun, Progress } from '../../run.js';
import { type CertificateSpec, keeps } from '../../spec.js';
import type { Observation } from '../observe.js';
import { closeGap, openGap } from './gap.js';
import type { Traffic } from './passages.js';
import { type WayName, WAYS } from './ways.js';

/** An API server learns of the gap through a watch. These add up to about eight seconds. */
const TRIES = { most: 12, step: 100 };
/** Within the time that `serve` gives cancelled work to end. */
const CLOSING = { tries: 5, within: 4 * SECOND };

interface Gap {
  readonly target: CallerObject;
  readonly id: string;
}

export interface Breaker {
  /** After a write that the certificate's own webhook has blocked. False: it is not to be tried again. */
  force(blockers: readonly Caller[]): Promise<boolean>;
  /** Closes this run's gaps, and any that an earlier one left. Resolves with a verdict if one stays open. */
  close(): Promise<Status | undefined>;
}

/** The certificate's webhooks that fail closed, and may be asked about a Secret. */
export function guardsIn({ snapshot }: Observation): Caller[] {
  return snapshot.targets.filter(guardsSecrets);
}

/** Those that the refusal names. Any other may never have been asked. */
export function blockersIn(observation: Observation, { message }: KubeError): Caller[] {
  return guardsIn(observation).filter((caller) => isBlamedBy(message, caller));
}

/** This certificate's, and any other in its targets: the configuration may have changed since. */
function gapsIn(inventory: Inventory, spec: CertificateSpec): Gap[] {
  return [...inventory.objects.values()].flatMap((target) =>
    Object.keys(target.metadata.annotations ?? {}).flatMap((id) =>
      id.startsWith('gap.certrotor/') &&
      (id === markKeyOf(spec, 'gap') || callersOf(target).some((caller) => keeps(spec, caller)))
        ? { target, id }
        : [],
    ),
  );
}

export function breakerFor(
  run: CertificateRun,
  spec: CertificateSpec,
  inventory: Inventory,
  { actions }: Progress,
  traffic: Traffic,
): Breaker {
  const { api, clock, signal } = run;
  const { namespace } = spec.secret;
  const opened: Gap[] = [];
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

  async function open(target: CallerObject, webhook: string): Promise<void> {
    const { user, ways } = await whatTheServerAllows();
    const id = markKeyOf(spec, 'gap');
    const passage = { id, namespace, matches: traffic.matches(user) };
    // Before the write, whose reply may be lost.
    opened.push({ target, id });
    for (const way of [...ways]) {
      const outcome = await openGap(api, target, webhook, way, passage);
      if (outcome === 'unchanged') return;
      if (outcome === 'opened') {
        const message = `let ${WAYS[way].admits ?? traffic.what} past ${webhook}`;
        actions.push({ verb: 'update', object: objectName(target), reason: 'GapOpened', message });
        tries = 1;
        return;
      }
      ways.shift();
    }
  }

  /** Why it is still open, if it is. It has a connection of its own, since the run may have been stopped. */
  async function close({ target, id }: Gap): Promise<string | undefined> {
    if (run.mode !== 'apply' || spec.mode !== 'manage')
      return 'A reconcile that manages it closes that.';
    const own = run.cluster.connect({
      requestTimeout: CLOSING.within,
      signal: AbortSignal.timeout(CLOSING.within),
    });
    try {
      for (let attempt = 1; ; attempt++) {
        try {
          const message = 'close the gap, so that the webhook is as it was';
          if (await closeGap(own, target, id))
            actions.push({
              verb: 'update',
              object: objectName(target),
              reason: 'GapClosed',
              message,
            });
          return undefined;
        } catch (error) {
          if (!(error instanceof KubeError)) throw error;
          if (error.code !== 'Stale' || attempt === CLOSING.tries)
            return `It cannot be closed: ${error.message}`;
        }
      }
    } finally {
      own.close();
    }
  }

  return {
    async force(blockers) {
      if (!spec.breakDeadlock || ++tries > TRIES.most) return false;
      for (const { source: target, webhook = '' } of blockers) {
        await open(target, webhook).catch((error: unknown) => {
          if (requestFailure(error).code !== 'Stale') throw error;
        });
      }
      await clock.sleep(tries * TRIES.step, signal).catch(() => undefined);
      return true;
    },
    async close() {
      const all = [...opened, ...gapsIn(inventory, spec)];
      const lines: string[] = [];
      for (const gap of new Map(
        all.map((each) => [objectName(each.target) + each.id, each]),
      ).values()) {
        const why = await close(gap);
        if (why)
          lines.push(
            `${objectName(gap.target)} still has the gap that breakDeadlock opened, as its annotation ${gap.id} says. ${why}`,
          );
      }
      return lines.length > 0
        ? { state: 'Broken', reason: 'GapOpen', message: lines.join('\n') }
        : undefined;
    },
  };
}
