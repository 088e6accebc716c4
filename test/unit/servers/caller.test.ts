import { expect, it } from 'vitest';
import { idOf } from '../../../lib/kube/api.js';
import { destinationsOf, serviceOf } from '../../../lib/servers/caller.js';
import type { CallerKind } from '../../../lib/servers/kinds.js';
import { callersFrom, HOST, SERVICE } from '../../support/webhook/observations.js';

const WEBHOOK = 'ValidatingWebhookConfiguration';

it.for<[CallerKind, string, string | undefined]>([
  [WEBHOOK, HOST, 'shop/hook'],
  [WEBHOOK, `${HOST}.cluster.local:8443/a`, 'shop/hook'],
  [WEBHOOK, 'HOOK.shop.svc.', 'shop/hook'],
  [WEBHOOK, 'hook.shop', undefined],
  [WEBHOOK, 'hook.shop.svcs', undefined],
  [WEBHOOK, 'a.hook.shop.svc', undefined],
  ['Provider', 'hook.shop', 'shop/hook'],
  ['Provider', 'hook.shop.example', undefined],
  ['Provider', '192.0.2.1', undefined],
])('a %s that calls %s has the Service %s', ([kind, address, expected]) => {
  const service = serviceOf(callersFrom({ kind, url: `https://${address}` })[0]!);
  expect(service && idOf(service)).toBe(expected);
});

it('a Service is one server, by whatever port or URL it is called', () => {
  const entries = [{}, { service: { ...SERVICE, port: 8443 } }, { url: `https://${HOST}/a` }];
  expect(destinationsOf(callersFrom(...entries))).toMatchObject([
    { id: 'shop/hook', callers: [{ port: 443 }, { port: 8443 }, { port: 443 }] },
  ]);
});

it('a URL is named by its host, with the port only where that tells two apart', () => {
  const urls = ['shop.example/a', 'shop.example/b', '[::1]:1', '[::1]:2', 'a.test', 'a.test:8443'];
  const callers = callersFrom(...urls.map((url) => ({ url: `https://${url}` })));
  expect(destinationsOf(callers).map(({ id }) => id)).toEqual([
    '[::1]:1',
    '[::1]:2',
    'a.test:443',
    'a.test:8443',
    'shop.example',
  ]);
});

it("a short name that is no Service's is a host like any other", () => {
  const callers = callersFrom({ kind: 'Provider', url: 'https://example.test' });
  expect(destinationsOf(callers, () => true)).toMatchObject([
    { id: 'example.test', service: undefined },
  ]);
});

it('callers whose URLs cannot be read share no server, and the URLs are not quoted', () => {
  const callers = callersFrom(...['a b', 'c d'].map((url) => ({ kind: 'Provider' as const, url })));
  expect(destinationsOf(callers).map(({ id }) => id)).toEqual(['provider/c0', 'provider/c1']);
});
