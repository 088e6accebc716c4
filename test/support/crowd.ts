// Many healthy webhooks in one cluster, kept in any of the three ways.
import { setTimeout } from 'node:timers/promises';
import pLimit from 'p-limit';
import { API, INJECT } from './cert-manager.js';
import type { AuditedRequest } from './cluster/audit.js';
import { decode } from './cluster/client.js';
import type { ControlPlane } from './cluster/control-plane.js';
import { createOperator } from './operator.js';
import { VALIDATING } from './webhook/callers.js';
import { type Pod, startPodIn } from './webhook/pod.js';
import { webhookEntry } from './webhook/targets.js';

export const MODES = ['listed', 'discovery', 'certManager'] as const;
export type Mode = (typeof MODES)[number];

const IN_A_NAMESPACE = 5;

export type Crowd = Awaited<ReturnType<typeof createCrowd>>;
export type Member = Crowd['members'][number];

/** Its operator is the cluster's only user besides the administrator. `certManager` needs the CRDs. */
export async function createCrowd(plane: ControlPlane, mode: Mode, settings: object = {}) {
  const { admin, network } = plane;
  const id = mode.toLowerCase();
  const members: Awaited<ReturnType<typeof install>>[] = [];
  const cli = await createOperator(plane.folder, { main: plane.product }, {});

  async function addNamespace(name: string): Promise<void> {
    await admin.create('/api/v1/namespaces', { metadata: { name, labels: { crowd: id } } });
    if (mode !== 'certManager') return;
    await admin.create(`${API}/namespaces/${name}/issuers`, {
      ...{ apiVersion: 'cert-manager.io/v1', kind: 'Issuer' },
      metadata: { name: 'self' },
      spec: { selfSigned: {} },
    });
  }

  const addCertificate = (namespace: string, name: string) =>
    admin.create(`${API}/namespaces/${namespace}/certificates`, {
      ...{ apiVersion: 'cert-manager.io/v1', kind: 'Certificate' },
      metadata: { name },
      spec: {
        secretName: name,
        issuerRef: { name: 'self' },
        dnsNames: [`${name}.${namespace}.svc`],
        privateKey: { algorithm: 'ECDSA' },
      },
    });

  async function install(index: number) {
    const [namespace, name] = [`${id}-${Math.floor(index / IN_A_NAMESPACE)}`, `hook-${index}`];
    const base = `/api/v1/namespaces/${namespace}`;
    if (index % IN_A_NAMESPACE === 0) await addNamespace(namespace);
    const mounted = async () => {
      const { data } = (await admin.send('GET', `${base}/secrets/${name}`)).body;
      return data && { cert: decode(data['tls.crt']), key: decode(data['tls.key']) };
    };
    const at = { namespace, name, labels: { app: name }, mounts: [{ secretName: name }] };
    const pod: Pod = await startPodIn(plane, at, mounted, 'never');
    const asks = mode === 'discovery' ? { 'certrotor/secret': name } : {};
    await network.expose(namespace, name, 443, { app: name }, { annotations: asks });
    if (mode === 'certManager') await addCertificate(namespace, name);
    const annotations = mode === 'certManager' ? { [INJECT]: `${namespace}/${name}` } : {};
    const target = `${id}-${index}`;
    const clientConfig = { service: { namespace, name, port: 443 } };
    await admin.create(VALIDATING, {
      metadata: { name: target, annotations },
      webhooks: [webhookEntry('hook.example.com', namespace, clientConfig)],
    });
    const path = `${VALIDATING}/${target}`;
    const pointer = '/webhooks/0/clientConfig/caBundle';
    return {
      ...{ namespace, name, base, target, path, pointer, pod },
      /** That of its result. */
      subject: mode === 'listed' ? name : `${namespace}/${name}`,
      bundle: async (): Promise<string | undefined> =>
        (await admin.get(path)).webhooks[0].clientConfig.caBundle,
      wipe: () => admin.patch(path, [{ op: 'remove', path: pointer }]),
    };
  }

  function configuration(): object {
    const namespaceSelector = `crowd=${id}`;
    if (mode === 'discovery') return { discovery: { mode: 'manage', namespaceSelector } };
    if (mode === 'certManager') return { certManager: { namespaceSelector } };
    const certificates = members.map(({ namespace, name }) => ({
      name,
      secret: `${namespace}/${name}`,
      service: `${namespace}/${name}`,
    }));
    return { certificates };
  }

  return {
    cli,
    members,
    addNamespace,
    addCertificate,

    /** To a multiple of five. All are healthy afterwards. */
    async growTo(size: number): Promise<void> {
      const firsts = [];
      for (let first = members.length; first < size; first += IN_A_NAMESPACE) firsts.push(first);
      const added = await pLimit(8).map(firsts, async (first) => {
        const some = [];
        for (let index = first; index < first + IN_A_NAMESPACE; index++)
          some.push(await install(index));
        return some;
      });
      members.push(...added.flat());
      await cli.configure({ schedule: 'off', ...configuration(), ...settings });
      await cli.run('reconcile');
      await pLimit(8).map(added.flat(), ({ pod }) => pod.restart());
      const { results } = await cli.succeed('reconcile');
      const healthy = results.filter(
        ({ state, kind }) => state === 'Healthy' && kind === 'Certificate',
      );
      if (healthy.length < size)
        throw new Error(
          `Not healthy: ${JSON.stringify(results.find((each) => !healthy.includes(each)))}`,
        );
    },

    /** The operator's, from the start of the work until it has made none for that long. */
    async requestsFor(work: () => Promise<unknown>, quiet = 1000): Promise<AuditedRequest[]> {
      const all = async () => (await plane.requests()).filter(({ verb }) => verb !== 'watch');
      const before = (await all()).length;
      await work();
      for (let seen = -1; ; await setTimeout(quiet)) {
        const requests = await all();
        if (requests.length === seen) return requests.slice(before);
        seen = requests.length;
      }
    },

    stop: () => Promise.all(members.map(({ pod }) => pod.stop())),
  };
}
