import { setImmediate } from 'node:timers/promises';
import { afterEach, expect, test, vi } from 'vitest';
import { parseConfig } from '../../../lib/config/load.js';
import type { Operation } from '../../../lib/job/operation.js';
import { collect, sweep } from '../../../lib/sweep/sweep.js';
import { Shop } from '../../support/certificates.js';
import { standInCluster, standInFleet } from '../../support/fleet.js';
import { fingerprints } from '../../support/pki.js';

afterEach(() => vi.useRealTimers());

/** Every cluster's bundle holds the CAs of all, so each rotation waits for every other cluster. */
const SETTINGS = {
  certificates: [
    { name: 'shop', secret: 'shop/tls', service: 'shop/hook', ca: { nameConstraints: true } },
  ],
  trustBundles: [
    {
      name: 'mesh',
      sources: [{ certificate: 'shop', clusterSelector: '!nowhere' }],
      target: { configMap: 'mesh', key: 'pem' },
    },
  ],
};

test.each([1, 3])(
  'no more than %i clusters are asked at once, by sweeps whose visits wait for each other',
  async (concurrency) => {
    // No permit is freed for want of patience, so a deadlock would be one.
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    const shops = Array.from({ length: 6 }, () => new Shop());
    const asked: Shop[] = [];
    let most = 0;
    const clusters = shops.map((shop, index) =>
      standInCluster(`c${index}`, () =>
        shop.api(async (_, perform) => {
          asked.push(shop);
          most = Math.max(most, new Set(asked).size);
          await setImmediate();
          asked.splice(asked.indexOf(shop), 1);
          return perform();
        }),
      ),
    );
    const config = parseConfig(JSON.stringify({ ...SETTINGS, concurrency }), 'certrotor.yaml');
    const fleet = standInFleet({ clock: shops[0]!.clock, clusters, config });
    const run = (operation: Operation) => collect(sweep(fleet, operation));
    await run({ kind: 'reconcile' });

    const intent = { kind: 'rotate', scope: 'ca', requestId: '1' } as const;
    await Promise.all([
      run({ kind: 'request', certificate: 'shop', intent }),
      run({ kind: 'status' }),
    ]);

    expect(most).toBe(concurrency);
    const held = shops.map((shop) => fingerprints(shop.get('configmaps', 'shop/mesh').data.pem));
    expect(held.map(({ length }) => length)).toEqual([12, 12, 12, 12, 12, 12]);
  },
);
