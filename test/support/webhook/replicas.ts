import { randomUUID } from 'node:crypto';
import { decode, encode, type Json } from '../cluster/client.js';
import type { ControlPlane } from '../cluster/control-plane.js';
import type { PodOptions } from '../cluster/network.js';
import { eventually } from '../eventually.js';
import { makeCa, makeLeaf, type Pair } from '../pki.js';
import { VALIDATING } from './callers.js';
import { type Pod, startPodIn } from './pod.js';
import { webhookEntry } from './targets.js';

export type Replicas = Awaited<ReturnType<typeof runReplicas>>;

/** Pods behind the Service `hook` that read the Secret `tls` once, and a webhook that calls them. */
export async function runReplicas(
  plane: ControlPlane,
  namespace: string,
  { count = 1, caBundle = '', annotations = {}, mounts = [{ secretName: 'tls' }] } = {},
) {
  const { admin, network } = plane;
  const base = `/api/v1/namespaces/${namespace}`;
  const path = `${VALIDATING}/${namespace}`;

  async function stored(): Promise<Pair | undefined> {
    const { data = {} } = (await admin.send('GET', `${base}/secrets/tls`)).body;
    return data['tls.crt'] && { cert: decode(data['tls.crt']), key: decode(data['tls.key']) };
  }

  /** What a pod serves in place of its Secret, by its name. */
  const own = new Map<string, Pair>();
  const pods = new Map<string, Pod>();
  async function start(name: string, pair?: Pair, options: PodOptions = { mounts }): Promise<void> {
    await pods.get(name)?.stop();
    if (pair) own.set(name, pair);
    else own.delete(name);
    const read = async () => own.get(name) ?? stored();
    pods.set(name, await startPodIn(plane, { namespace, name, ...options }, read, 'never'));
  }
  for (let index = 0; index < count; index++) await start(`web-${index}`);

  await network.expose(namespace, 'hook', 443);
  const clientConfig = { service: { namespace, name: 'hook' }, caBundle: encode(caBundle) };
  await admin.create(VALIDATING, {
    metadata: { name: namespace, annotations },
    webhooks: [webhookEntry('hook.example.com', namespace, clientConfig)],
  });

  return {
    namespace,
    base,
    path,
    host: `hook.${namespace}.svc`,
    pods,
    /** Starts that pod anew, with the Secret or with this pair. */
    start,
    /** Sets a field of its one webhook. */
    set: (pointer: string, value: unknown) =>
      admin.patch(path, [{ op: 'add', path: `/webhooks/0/${pointer}`, value }]),

    /**
     * Makes admissions until one fails, or every ready endpoint has had one. It gives the failure,
     * `admitted`, or `not called`.
     */
    async admissions(): Promise<string> {
      const slices = await admin.get(
        `/apis/discovery.k8s.io/v1/namespaces/${namespace}/endpointslices`,
      );
      const waiting = new Set<string>(
        slices.items
          .flatMap(({ endpoints }: Json) => endpoints ?? [])
          .flatMap(({ conditions, targetRef }: Json) => (conditions.ready ? targetRef.name : [])),
      );
      do {
        const name = randomUUID();
        const { status, body } = await admin.send('POST', `${base}/configmaps?dryRun=All`, {
          metadata: { name },
        });
        if (status >= 300) return body.message;
        const [reviewer] = [...pods].find(([, pod]) => pod.reviewed(name).length > 0) ?? [];
        if (!reviewer) return 'not called';
        waiting.delete(reviewer);
      } while (waiting.size > 0);
      return 'admitted';
    },

    async stop(): Promise<void> {
      await admin.send('DELETE', path);
      await Promise.all([...pods.values()].map((pod) => pod.stop()));
    },
  };
}

/**
 * Waits until the API server acts on all that has been written to webhooks, Services and endpoints.
 * Its watches keep their order, so it does once a newer server admits.
 */
export async function untilAllInForce(plane: ControlPlane): Promise<void> {
  const namespace = `marker-${randomUUID().slice(0, 8)}`;
  await plane.admin.create('/api/v1/namespaces', { metadata: { name: namespace } });
  const ca = await makeCa();
  const marker = await runReplicas(plane, namespace, { count: 0, caBundle: ca.cert });
  await marker.start('web-0', await makeLeaf(ca, { names: [marker.host] }));
  await eventually('a new server admits', async () => (await marker.admissions()) === 'admitted');
  await marker.stop();
}
