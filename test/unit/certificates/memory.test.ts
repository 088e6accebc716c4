import fc from 'fast-check';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { RELEASE } from '../../../lib/certificates/memory/basis.js';
import type { Operation } from '../../../lib/job/operation.js';
import type { Result } from '../../../lib/job/result.js';
import { startRun } from '../../../lib/job/run.js';
import { certificatesJobFor } from '../../../lib/sweep/jobs.js';
import { DAY, HOUR, MINUTE } from '../../../lib/util/time.js';
import {
  DELAY,
  foreignPair,
  ORGANISATION,
  RULES,
  Shop,
  TARGETS,
} from '../../support/certificates.js';
import { encode } from '../../support/cluster/client.js';
import { standInCluster, standInRun } from '../../support/fleet.js';
import { toTheSecond } from '../../support/memory-api.js';
import { makeCa } from '../../support/pki.js';

const PORT = 'shop/hook-1:9443';
const [pair, other] = [await foreignPair(), await foreignPair()];
const [issuerCa, nextIssuerCa] = [await makeCa({ days: [-1, 500] }), await makeCa()];

/** `serve` is one process throughout, and any other run a new one. */
function runnerIn(shop: Shop, keeps: 'memory' | 'nothing') {
  let hasPlanned = false;
  const lasting = standInCluster('test', () => shop.api());

  async function visit(operation: Operation, isLasting: boolean): Promise<Result> {
    const base = standInRun({ api: shop.api(), clock: shop.clock, hub: () => shop.hub.api() });
    const cluster = isLasting ? lasting : base.cluster;
    const run = startRun({ ...base.sweep, operation }, { ...base, cluster });
    // The planner reads this setting first, and a digest does not see what is not enumerable.
    const spec = Object.defineProperty({ ...shop.spec }, 'takeOver', {
      enumerable: false,
      get: () => void (hasPlanned = true),
    });
    const job = certificatesJobFor({ certificates: [spec] });
    return (await job.reconcile(run, await job.items(run)))[0]!;
  }

  const isShown = keeps === 'memory';
  return {
    async sweep() {
      hasPlanned = false;
      const result = await visit({ kind: 'reconcile', isShown }, isShown);
      return { result, isRemembered: !hasPlanned };
    },
    /** A plan remembers nothing. */
    fresh: () => visit({ kind: 'reconcile', isShown, plan: true }, false),
    rotateCa: () =>
      visit(
        {
          kind: 'request',
          certificate: 'shop',
          intent: { kind: 'rotate', scope: 'ca', requestId: String(shop.now) },
        },
        false,
      ),
  };
}

type Runner = ReturnType<typeof runnerIn>;

function replacePod(shop: Shop, serves = { cert: shop.leaf, key: shop.secret()['tls.key']! }) {
  shop.edit('pods', 'shop/hook-1', (pod) => {
    pod.metadata.uid = `pod-${shop.now}`;
    pod.status.startTime = toTheSecond(shop.now);
  });
  if (serves.cert && serves.key) shop.listeners.set(PORT, () => serves);
}

function addWebhook(shop: Shop, service: string, caBundle: string) {
  const clientConfig = {
    service: { namespace: 'shop', name: service },
    caBundle: encode(caBundle),
  };
  shop.put(TARGETS[0]!, {
    metadata: { name: 'another' },
    webhooks: [{ name: 'b.shop.example', clientConfig, rules: RULES }],
  });
}

const CHANGES = {
  'a wiped caBundle': (shop) => shop.setBundles('', [TARGETS[1]!]),
  'an unknown CA': (shop) => shop.setBundles(shop.bundle() + other.ca.cert, [TARGETS[0]!]),
  'a new caller': (shop) => addWebhook(shop, 'hook', other.ca.cert),
  'a caller of another Service with its CA': (shop) => addWebhook(shop, 'gone', shop.bundle()),
  'another pair': (shop) => shop.setPair(other),
  'another key': (shop) => shop.setSecret({ ...shop.secret(), 'tls.key': other.leaf.key }),
  'a pause': (shop) =>
    shop.edit('secrets', 'shop/tls', ({ metadata }) => {
      metadata.annotations = { 'certrotor/paused': 'true' };
    }),
  'a deleted Secret': (shop) => shop.delete('secrets', 'shop/tls'),
  'a restored record': (shop) => {
    const record = shop.get('secrets', 'shop/tls-certrotor');
    if (record) shop.restore(record);
  },
  'a deleted Service': (shop) => shop.delete('services', 'shop/hook'),
  'another port': (shop) =>
    shop.edit('services', 'shop/hook', ({ spec }) => (spec.ports[0].port = 1)),
  'an unready pod': (shop) =>
    shop.edit('pods', 'shop/hook-1', ({ status }) => (status.conditions[0].status = 'False')),
  'a pod with another leaf': (shop) => replacePod(shop, other.leaf),
  'a firewall': (shop) => void shop.listeners.delete(PORT),
  'another name': (shop) => shop.set({ dnsNames: ['shop.example'] }),
  'an earlier renewal': (shop) => shop.set({ renewBefore: { fraction: 0.999 } }),
  "the issuer's next CA": (shop) => void shop.issueFrom(nextIssuerCa),
  'a CA rotation': (_, runner) => runner.rotateCa(),
} satisfies Record<string, (shop: Shop, runner: Runner) => unknown>;

const STARTS = {
  own: () => new Shop(),
  adopted: () => new Shop().install(pair),
  issued: () => new Shop({ issuer: ORGANISATION }).issueFrom(issuerCa),
};

/** Whatever can be repaired is, and a new pod loads it. */
async function recover(shop: Shop, runner: Runner): Promise<void> {
  for (let round = 0; round < 3; round++) {
    await runner.sweep();
    shop.now += DELAY;
  }
  replacePod(shop);
  await runner.sweep();
}

async function settled(start: keyof typeof STARTS, keeps: 'memory' | 'nothing') {
  const shop = STARTS[start]().runPod();
  const runner = runnerIn(shop, keeps);
  await recover(shop, runner);
  shop.now += 2 * MINUTE;
  return { shop, runner };
}

const KEEPS = ['memory', 'nothing'] as const;

test.for(KEEPS)(
  'a remembered verdict equals a fresh one, in a process that keeps %s',
  async (keeps) => {
    const step = fc.oneof(
      fc.constantFrom(...Object.keys(CHANGES)).map((name) => name as keyof typeof CHANGES),
      { weight: 2, arbitrary: fc.constant('recovery' as const) },
      { weight: 2, arbitrary: fc.integer({ min: MINUTE, max: 40 * MINUTE }) },
      { weight: 2, arbitrary: fc.integer({ min: 1, max: 200 }).map((days) => days * DAY) },
    );
    const starts = fc.constantFrom(...(Object.keys(STARTS) as (keyof typeof STARTS)[]));
    let remembered = 0;

    await fc.assert(
      fc.asyncProperty(
        starts,
        fc.array(step, { minLength: 4, maxLength: 10 }),
        async (start, steps) => {
          const { shop, runner } = await settled(start, keeps);
          for (const each of steps) {
            if (typeof each === 'number') shop.now += each;
            else if (each === 'recovery') await recover(shop, runner);
            else await CHANGES[each](shop, runner);
            // Past the minute for which a call to a pod counts.
            shop.now += MINUTE;
            const { result, isRemembered } = await runner.sweep();
            if (!isRemembered) continue;
            remembered++;
            expect(result).toEqual(await runner.fresh());
          }
        },
      ),
      { seed: 27, numRuns: 40 },
    );
    expect(remembered).toBeGreaterThan(40);
  },
);

test.for(KEEPS.flatMap((keeps) => Object.keys(CHANGES).map((change) => [change, keeps] as const)))(
  'after %s, a process that keeps %s judges afresh',
  async ([change, keeps]) => {
    const { shop, runner } = await settled(change.includes('issuer') ? 'issued' : 'own', keeps);
    expect(await runner.sweep()).toMatchObject({
      isRemembered: true,
      result: { state: 'Healthy' },
    });

    await CHANGES[change as keyof typeof CHANGES](shop, runner);
    shop.now += MINUTE;
    expect((await runner.sweep()).isRemembered).toBe(false);
  },
);

test('a verdict in the record lasts until the very moment at which the leaf is due', async () => {
  const { shop, runner } = await settled('own', 'nothing');
  const { revisitAt } = (await runner.sweep()).result;
  shop.now = Math.ceil(revisitAt!) - 1;
  expect((await runner.sweep()).isRemembered).toBe(true);
  shop.now += 1;
  const { actions } = (await runner.sweep()).result;
  expect(actions.map(({ reason }) => reason)).toContain('LeafIssued');
});

test('a process that keeps running still shakes hands each hour', async () => {
  const { shop, runner } = await settled('own', 'memory');
  shop.listeners.set(PORT, () => other.leaf);
  shop.now += HOUR;
  expect((await runner.sweep()).result.reason).toBe('BadCertificateServed');
});

test('a verdict that was edited in the record is not given', async () => {
  const { shop, runner } = await settled('own', 'nothing');
  const record = shop.secret('tls-certrotor');
  const verdict = record.verdict!.replace(/"pods":\[.*?\]/, '"pods":[]');
  expect(verdict).not.toBe(record.verdict);
  shop.setSecret({ ...record, verdict }, 'tls-certrotor');
  shop.listeners.delete(PORT);
  expect((await runner.sweep()).result.reason).toBe('PodUnreachable');
});

test('a verdict that is out of date is stored again once, when the record has rested for a day', async () => {
  const { shop, runner } = await settled('own', 'nothing');
  shop.edit(TARGETS[0]!, 'shop', ({ metadata }) => (metadata.labels = { chart: '2' }));
  const sweepAfter = async (time: number) => {
    shop.now += time;
    const before = shop.writes.length;
    return [(await runner.sweep()).isRemembered, shop.writes.length - before];
  };
  expect([await sweepAfter(HOUR), await sweepAfter(DAY), await sweepAfter(2 * DAY)]).toEqual([
    [false, 0],
    [false, 1],
    [true, 0],
  ]);
});

test("a verdict is another release's as soon as the package's version changes", () => {
  expect(RELEASE).toBe(JSON.parse(readFileSync('package.json', 'utf8')).version);
});
