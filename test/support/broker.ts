// Knative's default Broker: MTChannelBasedBroker over an InMemoryChannel, without its pauses.
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { parseAllDocuments } from 'yaml';
import type { Json } from './cluster/client.js';
import { ROOT } from './programs/cache.js';
import { listen } from './programs/processes.js';

const ASYNC = 'messaging.knative.dev/async-handler';

/** The objects of one file in infra/knative. */
export function shippedKnative(file: string): Json[] {
  const text = readFileSync(join(ROOT, 'infra/knative', file), 'utf8');
  return parseAllDocuments(text).map((each) => each.toJS());
}

export interface BrokerOptions {
  /** False is Knative before 1.17, which ignores the annotation. */
  readonly knowsAsync?: boolean;
  /** Turns authentication-oidc on: whether a bearer token is good for this audience. */
  readonly verify?: (token: string, audience: string) => boolean | Promise<boolean>;
}

/** Runs the Broker and the Triggers that are shipped, once `subscribe` has said where they lead. */
export async function startBroker({ knowsAsync = true, verify }: BrokerOptions = {}) {
  const objects = shippedKnative('eventing.yaml');
  const { metadata, spec } = objects.find(({ kind }) => kind === 'Broker');
  const audience = `eventing.knative.dev/broker/${metadata.namespace}/${metadata.name}`;
  const isAsync = knowsAsync && metadata.annotations?.[ASYNC] === 'true';
  const [received, deadLetters, cancelled]: Json[][] = [[], [], []];
  const underWay = new Set<Promise<void>>();
  let triggers: { type: string; url: string }[] = [];

  async function dispatch(event: Json, url: string, signal?: AbortSignal): Promise<void> {
    const { data, datacontenttype = 'application/json', ...attributes } = event;
    const headers = Object.entries<string>(attributes).map(([key, text]) => [`ce-${key}`, text]);
    headers.push(['content-type', datacontenttype]);
    for (let retries = spec.delivery.retry; ; retries--) {
      const { status, body } = await fetch(url, {
        ...{ method: 'POST', headers, signal },
        body: JSON.stringify(data),
      }).then(
        async (reply) => ({ status: reply.status, body: await reply.text() }),
        () => ({ status: 500, body: '' }),
      );
      if (signal?.aborted) return void cancelled.push(event);
      if (status < 300) return;
      if (retries > 0 && (status >= 500 || [404, 408, 409, 429].includes(status))) continue;
      const error = { knativeerrordest: url, knativeerrorcode: status };
      return void deadLetters.push({ ...event, ...error, knativeerrordata: btoa(body) });
    }
  }

  const server = createServer(async (request, response) => {
    const hungUp = new AbortController();
    response.once('close', () => hungUp.abort());
    const event: Json = await json(request);
    const token = /^Bearer (.+)/.exec(request.headers.authorization ?? '')?.[1];
    if (verify && !(token && (await verify(token, audience)))) return response.writeHead(401).end();
    received.push(event);
    const deliveries = triggers
      .filter(({ type }) => type === event.type)
      .map(({ url }) => dispatch(event, url, isAsync ? undefined : hungUp.signal));
    for (const delivery of deliveries) {
      underWay.add(delivery);
      void delivery.then(() => underWay.delete(delivery));
    }
    if (!isAsync) await Promise.all(deliveries);
    return response.writeHead(202).end();
  });
  const url = `http://127.0.0.1:${await listen(server)}/`;
  onTestFinished(() => void server.close().closeAllConnections());

  return {
    url,
    deadLetters,
    /** Those whose sender hung up. They get no retry and no dead letter. */
    cancelled,
    ofType: (type: string) => received.filter((event) => event.type === type),
    subscribe(service: string, token = ''): void {
      triggers = objects
        .filter(({ kind }) => kind === 'Trigger')
        .map(({ spec: { filter, subscriber } }) => ({
          type: filter.attributes.type,
          url: new URL(subscriber.uri.replace('unset', token), service).href,
        }));
    },
    async idle(): Promise<void> {
      while (underWay.size > 0) await Promise.all(underWay);
    },
  };
}
