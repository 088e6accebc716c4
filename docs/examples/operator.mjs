// An operator that looks after its own webhook certificate. See ../reference/library.md.
//
//   NAMESPACE=shop CERT_DIR=/etc/webhook/certs node operator.mjs
import { once } from 'node:events';
import { readFile, realpath } from 'node:fs/promises';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';
import { ready, reconcile } from 'certrotor';

const { NAMESPACE = 'shop', CERT_DIR = '/etc/webhook/certs', HOST, PORT = '9443' } = process.env;
const RECONCILE_EVERY = 5 * 60_000;

const config = {
  certificates: [{ name: 'webhook', secret: `${NAMESPACE}/tls`, service: `${NAMESPACE}/webhook` }],
};
const stop = new globalThis.AbortController();
const { signal } = stop;
for (const name of ['SIGINT', 'SIGTERM']) process.once(name, () => stop.abort());

/** Reconciles, and gives the certificate and key once kubelet has mounted them. */
async function currentPair() {
  for (const { name, state, message } of await reconcile({ config, signal }))
    console.log(`${name} is ${state}. ${message}`);
  await ready({ config, certDir: CERT_DIR, signal });

  // Through kubelet's link, so that both files are of one version.
  const folder = await realpath(join(CERT_DIR, '..data')).catch(() => CERT_DIR);
  return {
    cert: await readFile(join(folder, 'tls.crt')),
    key: await readFile(join(folder, 'tls.key')),
  };
}

async function admitEverything(request, response) {
  try {
    const { apiVersion, kind, request: asked } = await json(request);
    const review = { apiVersion, kind, response: { uid: asked.uid, allowed: true } };
    response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(review));
  } catch {
    response.writeHead(400).end();
  }
}

const server = createServer(admitEverything);
try {
  server.setSecureContext(await currentPair());
  await once(server.listen(Number(PORT), HOST), 'listening');
  console.log(`Serving on port ${server.address().port}`);

  for (;;) {
    await setTimeout(RECONCILE_EVERY, undefined, { signal });
    try {
      server.setSecureContext(await currentPair());
    } catch (error) {
      // The certificate in use is good for a long while yet, so go on serving it.
      if (!signal.aborted) console.error(error.message);
    }
  }
} catch (error) {
  if (!signal.aborted) throw error;
} finally {
  server.close();
}
