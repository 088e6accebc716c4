import { afterAll, expect, test } from 'vitest';
import { createClient } from '../../support/cluster/client.js';
import { startControlPlane } from '../../support/cluster/control-plane.js';

const plane = await startControlPlane();
afterAll(() => plane.stop());
const configMaps = '/api/v1/namespaces/default/configmaps';

test('the audit log holds each request under the user who made it', async () => {
  await createClient(plane.product).create(configMaps, { metadata: { name: 'audited' } });
  await createClient(await plane.certificateUser('other')).get(configMaps);
  expect(await plane.requests()).toMatchObject([{ verb: 'create', resource: 'configmaps' }]);
  expect(await plane.requests('other')).toMatchObject([{ verb: 'list' }]);
});

test('a limited user has its own rights and no others', async () => {
  const rules = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['list'] }];
  const client = createClient(await plane.limitedUser('reader', rules));
  expect((await client.send('GET', configMaps)).status).toBe(200);
  expect((await client.send('GET', '/api/v1/secrets')).status).toBe(403);
});

test('a restart takes the server away and keeps its data', async () => {
  await plane.admin.create(configMaps, { metadata: { name: 'kept' } });
  await plane.restart(() => expect(plane.admin.get(configMaps)).rejects.toThrow());
  expect((await plane.admin.send('GET', `${configMaps}/kept`)).status).toBe(200);
});
