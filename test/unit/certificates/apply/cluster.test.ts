import { setImmediate } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { KubeError } from '../../../../lib/kube/errors.js';
import { runPlanner, Shop, SPEC } from '../../../support/certificates.js';
import { standInRun } from '../../../support/fleet.js';

it('reaches every certificate in time, though each run is stopped after the first', async () => {
  const shop = new Shop();
  const specs = ['a', 'b', 'c'].map((name) => ({
    ...SPEC,
    name,
    secret: { namespace: 'shop', name },
  }));
  const reached = new Set<string>();
  for (let run = 0; run < 80; run++) {
    let first: string | undefined;
    let inFirstLook = 2 * specs.length;
    const api = shop.api(async ({ plural, name = '' }, perform) => {
      if (plural === 'secrets' && inFirstLook-- <= 0 && !name.startsWith((first ??= name)))
        throw new KubeError('Cancelled', 'out of time');
      return perform();
    });
    const results = await runPlanner(standInRun({ api, clock: shop.clock, mode: 'status' }), specs);
    expect(results.map(({ name }) => name)).toEqual(['a', 'b', 'c']);
    for (const { name, reason } of results) if (reason !== 'Cancelled') reached.add(name);
  }
  expect(reached.size).toBe(3);
});

it('looks at a healthy cluster in one round trip, and reads in order before it writes', async () => {
  const shop = new Shop();
  await shop.run();
  async function roundTrips() {
    const trips: string[][] = [];
    let reply: Promise<void> | undefined;
    await shop.run({
      async gate({ verb, plural, name }, perform) {
        reply ??= (trips.push([]), setImmediate().then(() => (reply = undefined)));
        const other = ['services', 'endpointslices'].includes(plural) ? plural : 'target';
        trips.at(-1)!.push(`${verb} ${plural === 'secrets' ? name : other}`);
        await reply;
        return perform();
      },
    });
    return trips.map((trip) => [...new Set(trip)].join());
  }

  expect(await roundTrips()).toEqual([
    'list target,get tls,get tls-certrotor,get services,list endpointslices',
  ]);
  shop.setBundles('');
  expect((await roundTrips()).slice(1, 6)).toEqual([
    'get target',
    'get tls',
    'get tls-certrotor',
    'get tls',
    'patch target',
  ]);
});
