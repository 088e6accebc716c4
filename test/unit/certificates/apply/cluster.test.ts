import { expect, it } from 'vitest';
import { reconcileCertificates } from '../../../../lib/certificates/apply/reconcile.js';
import { KubeError } from '../../../../lib/kube/errors.js';
import { ALONE, Shop, SPEC } from '../../../support/certificates.js';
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
    const api = shop.api(async ({ plural, name = '' }, perform) => {
      if (plural === 'secrets' && !name.startsWith((first ??= name)))
        throw new KubeError('Cancelled', 'out of time');
      return perform();
    });
    const results = await reconcileCertificates(
      { ...standInRun({ api, clock: shop.clock, mode: 'status' }), ...ALONE },
      specs,
    );
    expect(results.map(({ name }) => name)).toEqual(['a', 'b', 'c']);
    for (const { name, reason } of results) if (reason !== 'Cancelled') reached.add(name);
  }
  expect(reached.size).toBe(3);
});
