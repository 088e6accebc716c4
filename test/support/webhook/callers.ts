import { randomUUID } from 'node:crypto';
import { type Client, encode } from '../cluster/client.js';
import type { ControlPlane } from '../cluster/control-plane.js';
import { eventually } from '../eventually.js';
import type { Install } from './install.js';
import { webhookEntry } from './targets.js';

const ADMISSION = '/apis/admissionregistration.k8s.io/v1';
export const VALIDATING = `${ADMISSION}/validatingwebhookconfigurations`;
export const MUTATING = `${ADMISSION}/mutatingwebhookconfigurations`;

/**
 * Waits until the API server acts on every webhook configuration written so far. Its watches keep
 * their order, so it does once a newer one, for a Service that does not exist, refuses a request.
 */
async function untilInForce(admin: Client): Promise<void> {
  for (const collection of [VALIDATING, MUTATING]) {
    const name = randomUUID();
    const labels = { marker: name };
    const service = { namespace: 'default', name: 'absent' };
    const entry = webhookEntry('marker.example.com', 'default', { service });
    await admin.create(collection, {
      metadata: { name },
      webhooks: [{ ...entry, objectSelector: { matchLabels: labels } }],
    });
    await eventually('the webhook configurations are in force', async () => {
      const path = '/api/v1/namespaces/default/configmaps?dryRun=All';
      const { body } = await admin.send('POST', path, { metadata: { name, labels } });
      return body.message?.includes(entry.name);
    });
    await admin.delete(`${collection}/${name}`);
  }
}

/** Judges by one request, with no second try, and never by a caBundle that has been replaced. */
export function admissionChecks(admin: Client) {
  /** `admitted`, or the API server's reason for refusing. */
  async function admission(shop: Install): Promise<string> {
    await untilInForce(admin);
    return shop.calls.admission().then(() => 'admitted', String);
  }

  async function expectAdmitted(shop: Install, pod = 'the running pod'): Promise<void> {
    const answer = await admission(shop);
    if (answer !== 'admitted') throw new Error(`The API server refuses ${pod}: ${answer}`);
  }

  /** First with the pod as it is, then with one that has loaded what the Secret holds now. */
  async function expectOldAndNewPodAdmitted(shop: Install): Promise<void> {
    await expectAdmitted(shop);
    await shop.pod.restart();
    if (shop.pod.serving() !== (await shop.stored()).cert)
      throw new Error('A new pod cannot load the Secret');
    await expectAdmitted(shop, 'a new pod');
  }

  return { admission, expectAdmitted, expectOldAndNewPodAdmitted };
}

/** One more webhook that every admission of the shop has to pass. It trusts the original CA. */
export function extraWebhook(shop: Install, name: string, address: object) {
  const caBundle = encode(shop.original.ca.cert);
  return webhookEntry(`${name}.example.com`, shop.namespace, { ...address, caBundle });
}

export const byUrl = ({ pod }: Install, host = '127.0.0.1') => ({
  url: `https://${host}:${pod.port}/extra`,
});

export const byService = ({ namespace, pod }: Install, name = 'webhook') => ({
  service: { namespace, name, port: pod.port, path: '/extra' },
});

/** Another Service in front of the shop's pod. */
export function addService({ network }: ControlPlane, shop: Install, name: string): Promise<void> {
  return network.expose(shop.namespace, name, shop.pod.port);
}
