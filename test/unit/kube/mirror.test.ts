import fc from 'fast-check';
import { expect, test } from 'vitest';
import { createMirror, MAX_CHANGES } from '../../../lib/kube/mirror.js';
import { MAX_KEPT_WEIGHT } from '../../../lib/kube/mirrored.js';
import { CONFIG_MAPS } from '../../../lib/kube/resources/core.js';
import { listerOf } from '../../../lib/servers/lists.js';
import { HOUR } from '../../../lib/util/time.js';
import { type Gate, MemoryCluster } from '../../support/memory-api.js';

const { kind, plural } = CONFIG_MAPS;
const list = listerOf(CONFIG_MAPS);

function watched(gate?: Gate) {
  const cluster = new MemoryCluster();
  const mirror = createMirror(new Set([kind]), cluster.clock);
  const requests: string[] = [];
  const api = mirror.noting(
    cluster.api(async (request, perform) => {
      requests.push(request.verb);
      return gate ? gate(request, perform) : perform();
    }),
  );
  const versionOf = (name: string) => cluster.get(plural, name)?.metadata.resourceVersion;
  return {
    ...{ cluster, mirror, requests, versionOf },
    put: (name: string) => cluster.put(plural, { metadata: { name } }),
    write: (name: string) =>
      api.patch(CONFIG_MAPS, { name, resourceVersion: versionOf(name) }, [
        { op: 'add', path: '/data', value: { by: 'us' } },
      ]),
    list: () => list(api, { mirror, isTrusted: true, since: mirror.moment() }),
  };
}

test('once every event has been heard, a kept list equals a fresh one', async () => {
  const steps = fc.array(
    fc.tuple(
      fc.constantFrom('put', 'delete', 'write', 'hear', 'list'),
      fc.constantFrom('a', 'b', 'c'),
    ),
    { maxLength: 30, size: 'max' },
  );
  const versions = (all: readonly { metadata: { name: string; resourceVersion: string } }[]) =>
    all.map(({ metadata }) => `${metadata.name} ${metadata.resourceVersion}`).sort();

  await fc.assert(
    fc.asyncProperty(steps, async (all) => {
      const { cluster, mirror, versionOf, put, write, list } = watched();
      const events: { name: string; version: string; isOwn: boolean }[] = [];
      async function hear(count: number) {
        for (const { name, version, isOwn } of events.splice(0, count))
          expect(await mirror.hear({ kind, name }, version)).toBe(isOwn);
      }
      for (const [step, name] of all) {
        const before = versionOf(name);
        if (step === 'put') put(name);
        if (step === 'delete') cluster.delete(plural, name);
        if (step === 'write' && before) await write(name);
        if (step === 'hear') await hear(1);
        if (step === 'list') await list();
        const version = versionOf(name);
        if (version !== before) events.push({ name, version, isOwn: step === 'write' });
      }
      await hear(Infinity);
      expect(versions(await list())).toEqual(versions(cluster.all(plural)));
    }),
    { seed: 27, numRuns: 500 },
  );
});

test('an event that overtakes the reply to its write is an echo, and costs no request', async () => {
  let echo: Promise<boolean> | undefined;
  const { mirror, requests, versionOf, put, write, list } = watched(async ({ verb }, perform) => {
    const reply = await Promise.resolve().then(perform);
    if (verb === 'patch') echo = mirror.hear({ kind, name: 'a' }, versionOf('a'));
    return reply;
  });
  put('a');
  await list();
  await write('a');
  expect(await echo).toBe(true);
  expect(await list()).toMatchObject([{ data: { by: 'us' } }]);
  expect(requests).toEqual(['list', 'patch']);
});

test('a list is read anew after an hour, and when too much has changed to be remembered', async () => {
  const { cluster, mirror, requests, list } = watched();
  await list();
  await list();
  cluster.now += HOUR;
  await list();
  const since = mirror.moment();
  for (let index = 0; index <= MAX_CHANGES; index++)
    await mirror.hear({ kind: 'Secret', name: String(index) }, '1');
  await list();
  expect(requests).toEqual(['list', 'list', 'list']);
  expect(mirror.wasChanged({ kind, name: 'never heard of' }, since, 'others')).toBe(true);
});

test('a kept list has our write, although an earlier event was heard while that was under way', async () => {
  let send = (): void => undefined;
  const sent = new Promise<void>((resolve) => (send = resolve));
  const { mirror, versionOf, put, write, list } = watched(async ({ verb }, perform) => {
    if (verb === 'patch') await sent;
    return perform();
  });
  put('a');
  await list();
  const writing = write('a');
  const earlier = mirror.hear({ kind, name: 'a' }, versionOf('a'));
  await list();
  send();
  await Promise.all([writing, earlier]);
  expect(await mirror.hear({ kind, name: 'a' }, versionOf('a'))).toBe(true);
  expect(await list()).toMatchObject([{ data: { by: 'us' } }]);
});

test('a write that is refused as stale asks for one more look, and not for one at each try', async () => {
  const cluster = new MemoryCluster();
  const looks: string[] = [];
  const mirror = createMirror(new Set([kind]), cluster.clock, ({ name }) => looks.push(name));
  cluster.put(plural, { metadata: { name: 'a' } });
  const write = () =>
    mirror.noting(cluster.api()).patch(CONFIG_MAPS, { name: 'a', resourceVersion: 'old' }, []);
  for (let attempt = 0; attempt < 3; attempt++)
    await expect(write()).rejects.toMatchObject({ code: 'Stale' });
  expect(looks).toEqual(['a']);
});

test('a list that grows past the limit, an object at a time, is no longer kept', async () => {
  const { cluster, mirror, requests, versionOf, list } = watched();
  await list();
  for (const name of ['a', 'b', 'c']) {
    cluster.put(plural, { metadata: { name }, data: { text: 'x'.repeat(MAX_KEPT_WEIGHT / 2) } });
    await mirror.hear({ kind, name }, versionOf(name));
    await list();
  }
  expect(requests).toEqual(['list', 'get', 'get', 'list', 'list']);
});
