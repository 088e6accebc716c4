// Asks a real API server about many chains. One write installs a webhook for each of a hundred, and
// then a dry run with its label calls that one alone, while the pod serves that chain.
import { randomUUID } from 'node:crypto';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { encode, type Json } from '../cluster/client.js';
import type { ControlPlane } from '../cluster/control-plane.js';
import { eventually } from '../eventually.js';
import { listen } from '../programs/processes.js';
import { VALIDATING } from '../webhook/callers.js';
import { webhookEntry } from '../webhook/targets.js';
import { caBlueprint, forgeChain, leafBlueprint } from './forge.js';

const NAMESPACE = 'chains';
export const HOST = `hook.${NAMESPACE}.svc`;
const AT_ONCE = 100;

export interface Offer {
  readonly cert: string;
  readonly key: string;
  readonly caBundle: string;
}

export interface Answer {
  /** `unservable`: OpenSSL will not load or present the pair, so the API server never sees it. */
  readonly outcome: 'admitted' | 'refused' | 'unservable';
  readonly cause?: string;
}

export async function startJudge({ admin, network }: ControlPlane) {
  let calls = 0;
  const server = createServer((incoming, response) => {
    void json(incoming).then(({ apiVersion, kind, request }: Json) => {
      calls++;
      response.writeHead(200, { connection: 'close', 'content-type': 'application/json' });
      response.end(
        JSON.stringify({ apiVersion, kind, response: { uid: request.uid, allowed: true } }),
      );
    });
  });
  const port = await listen(server);
  const [leaf, ca] = forgeChain([leafBlueprint(HOST), caBlueprint('sound')]);
  const sound = { ...leaf!, caBundle: ca!.cert };

  const labels = { 'kubernetes.io/metadata.name': NAMESPACE };
  await admin.create('/api/v1/namespaces', { metadata: { name: NAMESPACE, labels } });
  await network.run(NAMESPACE, 'hook-0', port, { labels: { app: 'hook' }, ready: true });
  await network.expose(NAMESPACE, 'hook', port, { app: 'hook' });
  await admin.create(VALIDATING, { metadata: { name: NAMESPACE } });

  async function call({ cert, key }: Offer, chain: string): Promise<Answer> {
    try {
      server.setSecureContext({ cert, key, ciphers: 'DEFAULT@SECLEVEL=0' });
    } catch {
      return { outcome: 'unservable' };
    }
    const before = calls;
    const path = `/api/v1/namespaces/${NAMESPACE}/configmaps?dryRun=All`;
    const { status, body } = await admin.send('POST', path, {
      metadata: { name: 'a', labels: { chain } },
    });
    if (status === 201 && calls > before) return { outcome: 'admitted' };
    if (/remote error: tls: handshake failure/.test(body.message)) return { outcome: 'unservable' };
    const [cause] = /(x509|tls|root certificates): .*/.exec(body.message) ?? [];
    if (!cause) throw new Error(`The chain was not what decided: ${status} ${body.message}`);
    return { outcome: 'refused', cause };
  }

  async function round(offers: readonly Offer[]): Promise<Answer[]> {
    const id = randomUUID();
    const service = { namespace: NAMESPACE, name: 'hook', port };
    const webhooks = [...offers, sound].map(({ caBundle }, index) => ({
      ...webhookEntry(`${index}.example.com`, NAMESPACE, { service, caBundle: encode(caBundle) }),
      objectSelector: { matchLabels: { chain: `${id}-${index}` } },
    }));
    await admin.merge(`${VALIDATING}/${NAMESPACE}`, { webhooks });
    await eventually(
      'the webhooks are in force',
      async () => (await call(sound, `${id}-${offers.length}`)).outcome === 'admitted',
    );
    const answers: Answer[] = [];
    for (const [index, offer] of offers.entries())
      answers.push(await call(offer, `${id}-${index}`));
    return answers;
  }

  return {
    async ask(offers: readonly Offer[]): Promise<Answer[]> {
      const answers: Answer[] = [];
      for (let from = 0; from < offers.length; from += AT_ONCE)
        answers.push(...(await round(offers.slice(from, from + AT_ONCE))));
      return answers;
    },
    stop: () => server.close().closeAllConnections(),
  };
}
