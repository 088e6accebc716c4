import { expect, it } from 'vitest';
import { blindSpotsOf, refreshCached, takeInventory } from '../../../lib/servers/inventory.js';
import { MemoryCluster } from '../../support/memory-api.js';

it('keeps to the limit on conversion webhooks when it downloads the cached ones', async () => {
  const cluster = new MemoryCluster();
  const clientConfig = { url: 'https://localhost', caBundle: 'A'.repeat(1024 * 1024) };
  for (let index = 0; index < 40; index++)
    cluster.put('customresourcedefinitions', {
      metadata: { name: `crd${index}.example.com`, generation: 1 },
      spec: { conversion: { webhook: { clientConfig } } },
    });
  const api = cluster.api();
  const inventory = await takeInventory(
    api,
    async (wanted) => new Map(wanted.map((generation) => [generation, []])),
  );
  expect(blindSpotsOf(inventory)).toEqual([]);

  expect(await refreshCached(api, inventory)).toBe(true);

  expect([...inventory.objects.values()].filter(({ isCached }) => !isCached)).toHaveLength(23);
  expect(blindSpotsOf(inventory)).toEqual([expect.stringContaining('bytes to keep in memory')]);
  expect(await refreshCached(api, inventory)).toBe(false);
});
