import { setImmediate as tick } from 'node:timers/promises';
import { expect, test } from 'vitest';
import type { TrustBundle } from '../../../lib/bundles/spec.js';
import { createDispatcher } from '../../../lib/service/triggers/dispatcher.js';
import { route, scopesOf } from '../../../lib/service/triggers/route.js';
import { parseSelector } from '../../../lib/util/selector.js';
import { standInService } from '../../support/events.js';

const source = { type: 'object', kind: 'Secret', namespace: 'pki', key: 'ca.crt' } as const;
const corp: TrustBundle = {
  name: 'corp',
  clusterSelector: parseSelector('name=prod-eu'),
  filterExpired: false,
  sources: [
    { ...source, from: 'member', name: 'root' },
    { ...source, from: 'hub', name: 'central' },
  ],
  target: { kind: 'ConfigMap', name: 'corp-ca', key: 'ca.crt' },
};
const ref = (kind: string, name: string, namespace?: string) => ({
  apiVersion: 'v1',
  kind,
  name,
  namespace,
});
const whole = { kind: 'bundle', name: 'corp' };

function setUp() {
  const { service, reconcile, fleet } = standInService();
  const config = { ...service.config, certificates: [], trustBundles: [corp] };
  const pauses: (() => void)[] = [];
  const clock = { now: Date.now, sleep: () => new Promise<void>((end) => pauses.push(end)) };
  return {
    config,
    dispatcher: createDispatcher({ ...service, config, clock }),
    eu: fleet[0]!,
    us: fleet[1]!,
    foci: () => reconcile.mock.calls.map(([{ focus }]) => focus),
    async pause() {
      pauses.shift()?.();
      await tick();
    },
  };
}

test.each([
  [ref('Namespace', 'a'), [{ kind: 'namespace', name: 'a' }]],
  [ref('ConfigMap', 'corp-ca', 'a'), [{ kind: 'namespace', name: 'a' }]],
  [ref('ConfigMap', 'corp-ca'), [whole]],
  [ref('Secret', 'root', 'pki'), [whole]],
  [ref('Secret', 'root', 'a'), []],
  [ref('Secret', 'central', 'pki'), []],
  [ref('Secret', 'corp-ca', 'a'), []],
  [{ ...ref('Namespace', 'a'), apiVersion: 'servicebus.azure.com/v1' }, []],
])('a change to %j is routed to %j, where the bundle goes', (object, foci) => {
  const { config, eu, us } = setUp();
  expect([route(config, eu, object), route(config, us, object)]).toEqual([foci, []]);
});

test('bundles share the watches that they have in common', () => {
  const { config, eu } = setUp();
  const subjects = scopesOf({ ...config, trustBundles: [corp, { ...corp, name: 'b' }] }, eu);
  expect(subjects.map(({ resource, namespace, name }) => [resource.kind, namespace, name])).toEqual(
    [
      ['Namespace', undefined, undefined],
      ['ConfigMap', undefined, 'corp-ca'],
      ['Secret', 'pki', 'root'],
    ],
  );
});

test('the echo from 5,000 namespaces shares one sync, which waits for it to end', async () => {
  const { dispatcher, eu, foci, pause } = setUp();
  const answers = [];
  for (let index = 0; index < 5000; index++) {
    answers.push(dispatcher.changed(eu, ref('ConfigMap', 'corp-ca', `n${index}`)));
    if (index % 1000 === 999) await pause();
  }
  expect(foci()).not.toContainEqual(whole);
  await pause();
  await Promise.all(answers);
  expect(foci().slice(4)).toEqual([whole]);

  await dispatcher.changed(eu, ref('Namespace', 'new'));
  expect(foci().at(-1)).toEqual({ kind: 'namespace', name: 'new' });
});

test('events that never pause cannot put a sync off for ever', async () => {
  const { dispatcher, eu, foci, pause } = setUp();
  for (let count = 0; count < 30; count++) {
    for (const name of ['root', 'root']) void dispatcher.changed(eu, ref('Secret', name, 'pki'));
    await pause();
  }
  expect(foci()).toEqual([whole]);
});

test('draining answers a burst that was still open', async () => {
  const { dispatcher, eu, foci, pause } = setUp();
  void dispatcher.changed(eu, ref('Secret', 'root', 'pki'));
  const seenAtEnd = dispatcher.drain().then(foci);
  await tick();
  await pause();
  expect(await seenAtEnd).toEqual([whole]);
});
