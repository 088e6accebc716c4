import { randomUUID } from 'node:crypto';
import type { TestContext } from 'vitest';
import { runCli } from './cli.js';
import { decode, encode, type Json } from './cluster/client.js';
import type { ControlPlane } from './cluster/control-plane.js';
import { applyManifest } from './cluster/rbac.js';
import { createEstate } from './discovery.js';
import { eventually } from './eventually.js';
import { VALIDATING } from './webhook/callers.js';
import { type Lag, type Pod, startPod, startPodIn } from './webhook/pod.js';
import { webhookEntry } from './webhook/targets.js';

export const API = '/apis/cert-manager.io/v1';
export const INJECT = 'cert-manager.io/inject-ca-from';

/** Applies what `manifests --cert-manager-crds` prints, with no configuration at hand. */
export async function installCrds({ admin, folder }: ControlPlane): Promise<void> {
  const { stdout } = await runCli(['manifests', '--cert-manager-crds', '-o', 'json'], { folder });
  for (const crd of JSON.parse(stdout).items) {
    const { status, body } = await applyManifest(admin, crd);
    if (status >= 300) throw new Error(body.message);
    await eventually('the CRD is served', () => admin.get(`${API}/${crd.spec.names.plural}`));
  }
}

export type Team = Awaited<ReturnType<typeof createTeam>>;

/** A namespace, and an operator whose `certManager` selects it with only the rights of `manifests`. */
export async function createTeam(
  plane: ControlPlane,
  onTestFinished: TestContext['onTestFinished'],
  settings: object = {},
  others: object = {},
) {
  const { admin } = plane;
  const estate = await createEstate(plane, onTestFinished, settings, others, 'certManager');
  const { namespace, base } = await estate.tenant('team');
  const path = (plural: string, name = '') => `${API}/namespaces/${namespace}/${plural}/${name}`;
  const create = (kind: string, name: string, spec: object) =>
    admin.create(path(`${kind.toLowerCase()}s`), {
      apiVersion: 'cert-manager.io/v1',
      kind,
      metadata: { name },
      spec,
    });
  const secretPath = (name: string) => `${base}/secrets/${name}`;
  async function stored(name: string) {
    const { data = {} } = (await admin.send('GET', secretPath(name))).body;
    const [cert, key, ca] = ['tls.crt', 'tls.key', 'ca.crt'].map((entry) => decode(data[entry]));
    return { cert: cert!, key: key!, ca: ca! };
  }
  const status = async (name: string, plural = 'certificates'): Promise<Json> =>
    (await admin.get(path(plural, name))).status;

  /** With `app`, it runs as a pod with that label. */
  async function pod(secret: string, lag: Lag = 0, app?: string): Promise<Pod> {
    const at = {
      namespace,
      name: `${app}-0`,
      labels: { app: app! },
      mounts: [{ secretName: secret }],
    };
    const start: typeof startPod = app
      ? (...rest) => startPodIn(plane, at, rest[0], rest[1])
      : startPod;
    const started = await start(
      () => stored(secret).then((pair) => (pair.cert ? pair : undefined)),
      lag,
    );
    onTestFinished(started.stop);
    return started;
  }

  /** Rejects unless the API server has each of these pods admit an object. */
  async function admit(...pods: Pod[]): Promise<true> {
    const name = randomUUID();
    await admin.create(`${base}/configmaps?dryRun=All`, { metadata: { name } });
    if (pods.some((each) => each.reviewed(name).length === 0))
      throw new Error('A webhook was not called');
    return true;
  }

  return {
    ...estate,
    namespace,
    base,
    path,
    secretPath,
    stored,
    status,
    pod,
    admit,
    host: `hook.${namespace}.svc`,
    issuer: (name: string, spec: object = { selfSigned: {} }) => create('Issuer', name, spec),
    /** By default for the Service `hook`, from the Issuer `self`, with a key that is quick to make. */
    certificate: (name: string, spec: object = {}) =>
      create('Certificate', name, {
        secretName: `${name}-tls`,
        issuerRef: { name: 'self' },
        dnsNames: [`hook.${namespace}.svc`],
        privateKey: { algorithm: 'ECDSA' },
        ...spec,
      }),
    addSecret: (name: string, stringData: object, annotations = {}) =>
      admin.create(`${base}/secrets`, { metadata: { name, annotations }, stringData }),
    /** `True`, or `False` and the reason. */
    async ready(name: string, plural?: string): Promise<string> {
      const { conditions = [] } = await status(name, plural);
      const { status: value = 'Unknown', reason } =
        conditions.find(({ type }: Json) => type === 'Ready') ?? {};
      return value === 'False' ? `False ${reason}` : value;
    },
    /** The Service `hook`, a pod that serves this Secret, and a webhook configuration that calls it. */
    async webhook(secret: string, annotations: object, caBundle = '', lag: Lag = 0) {
      const server = await pod(secret, lag, 'hook');
      await plane.network.expose(namespace, 'hook', server.port, { app: 'hook' });
      const clientConfig = {
        service: { namespace, name: 'hook', port: server.port },
        caBundle: encode(caBundle),
      };
      const at = `${VALIDATING}/${namespace}`;
      await admin.create(VALIDATING, {
        metadata: { name: namespace, annotations },
        webhooks: [webhookEntry('hook.example.com', namespace, clientConfig)],
      });
      onTestFinished(async () => void (await admin.send('DELETE', at)));
      return {
        path: at,
        pod: server,
        admit: () => admit(server),
        untilWorking: () => eventually('the webhook admits', () => admit(server), 30_000),
        untilReloaded: () =>
          eventually(
            'the pod has reloaded',
            async () => server.serving() === (await stored(secret)).cert,
          ),
        bundle: async () => decode((await admin.get(at)).webhooks[0].clientConfig.caBundle),
      };
    },
  };
}
