import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { onTestFinished, vi } from 'vitest';
import type { Cluster } from '../../lib/clusters/cluster.js';
import { parseConfig } from '../../lib/config/load.js';
import type { Result } from '../../lib/job/result.js';
import { createLog, type Listener, type Service } from '../../lib/service/service.js';
import type { Json } from './cluster/client.js';

/** What Knative's adapter sent for a webhook configuration, its Secret and an unrelated Secret. */
const recorded: { headers: Record<string, string>; body: string }[] = JSON.parse(
  readFileSync(new URL('../fixtures/apiserversource-requests.json', import.meta.url), 'utf8'),
);

/** One of the recorded requests, with some headers changed. */
export function replay(index: number, headers: Record<string, string | undefined> = {}, url = '/') {
  const request = recorded[index]!;
  return { url, headers: { ...request.headers, ...headers }, body: Buffer.from(request.body) };
}

export function event(attributes: object = {}) {
  return {
    specversion: '1.0',
    id: '1',
    source: 'test',
    type: 'certrotor.reconcile',
    ...attributes,
  };
}

/** Structured mode, or batch mode for an array. */
export function post(body: object, url = '/', headers: Record<string, string> = {}) {
  const type = `application/cloudevents${Array.isArray(body) ? '-batch' : ''}+json`;
  return {
    url,
    headers: { 'content-type': type, ...headers },
    body: Buffer.from(JSON.stringify(body)),
  };
}

export function result(fields: Partial<Result> = {}): Result {
  const base = { cluster: 'prod-eu', kind: 'Certificate', name: 'shop', message: '' } as const;
  return { ...base, state: 'Healthy', reason: 'Valid', actions: [], ...fields };
}

/** A service whose reconciles are only noted, and whose clock moves when told to. */
export function standInService(settings: object = {}, names = ['prod-eu', 'prod-us']) {
  const certificates = [{ name: 'shop', secret: 'shop/tls', service: 'shop/webhook' }];
  const config = parseConfig(JSON.stringify({ certificates, ...settings }), 'certrotor.yaml');
  const fleet = names.map((name) => ({ name, labels: { name } }) as unknown as Cluster);
  const reconcile = vi.fn<Service['reconcile']>(async () => []);
  const listeners: Listener[] = [];
  const logged: string[] = [];
  let now = Date.now();
  const service: Service = {
    config,
    reconcile,
    clock: { now: () => now, sleep: async () => undefined },
    log: createLog({ write: (line) => void logged.push(line) }),
    clusters: async () => fleet,
    clustersOfEveryShard: async () => fleet,
    coverageGaps: () => [],
    listen: (listener) => void listeners.push(listener),
  };
  return { service, fleet, reconcile, listeners, logged, advance: (time: number) => (now += time) };
}

/** A sink on loopback that answers with these statuses in turn, and then with 202. */
export async function startSink(...statuses: number[]) {
  const received: Json[] = [];
  const server = createServer(async (request, response) => {
    received.push(JSON.parse(await text(request)));
    response.writeHead(statuses.shift() ?? 202).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/`, received };
}
