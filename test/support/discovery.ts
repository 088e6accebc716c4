import { randomBytes } from 'node:crypto';
import type { TestContext } from 'vitest';
import { type AuditedRequest, isWrite } from './cluster/audit.js';
import type { ControlPlane } from './cluster/control-plane.js';
import { confinedUser } from './cluster/rbac.js';
import { createOperator, type Outcome } from './operator.js';
import type { Lag } from './webhook/pod.js';
import { installProduct, type Maker } from './webhook/product.js';

export type Estate = Awaited<ReturnType<typeof createEstate>>;

/**
 * Some namespaces of a shared cluster, and an operator whose `discovery`, or other `key`, selects just those. It has
 * only what `certrotor manifests --watch` grants.
 */
export async function createEstate(
  plane: ControlPlane,
  onTestFinished: TestContext['onTestFinished'],
  discovery: object,
  others: object = {},
  key = 'discovery',
) {
  const { admin } = plane;
  const id = `e${randomBytes(3).toString('hex')}`;
  const { user, access, grant } = await confinedUser(plane, id, { watch: true });
  const file = (own: object, rest: object) => ({
    [key]: { namespaceSelector: `estate=${id}`, ...own },
    ...rest,
  });
  const cli = await createOperator(plane.folder, { main: access }, file(discovery, others), grant);
  const labels = { estate: id };

  async function requestsDuring(work: () => Promise<unknown>) {
    const before = (await plane.requests(user)).length;
    await work();
    const requests = (await plane.requests(user)).slice(before);
    if (requests.length === 0) throw new Error('The audit log shows no request from the CLI');
    return requests;
  }

  return {
    id,
    cli,
    configure: (own: object, rest: object = {}) => cli.configure(file(own, rest)),
    requestsDuring,
    writesDuring: async (work: () => Promise<unknown>) =>
      (await requestsDuring(work)).filter(isWrite).map(({ verb, uri }) => `${verb} ${uri}`),
    /** In the namespace `<id>-<name>`, behind the Service `hook`. */
    async install(name: string, make: Maker, lag?: Lag) {
      const product = await installProduct(plane, `${id}-${name}`, make, lag);
      await admin.merge(`/api/v1/namespaces/${product.namespace}`, { metadata: { labels } });
      onTestFinished(async () => {
        await admin.send('DELETE', product.targetPath);
        await product.pod.stop();
      });
      return { ...product, name: `${product.namespace}/hook` };
    },
    /** A namespace with nothing in it. */
    async tenant(name: string) {
      const namespace = `${id}-${name}`;
      const base = `/api/v1/namespaces/${namespace}`;
      await admin.create('/api/v1/namespaces', { metadata: { name: namespace, labels } });
      return { namespace, base };
    },
    /** Makes a Service that asks for this Secret. */
    ask: (namespace: string, name: string, secret: string) =>
      admin.create(`/api/v1/namespaces/${namespace}/services`, {
        metadata: { name, annotations: { 'certrotor/secret': secret } },
        spec: { type: 'ExternalName', externalName: '127.0.0.1' },
      }),
    annotate: (namespace: string, annotations: object, name = 'hook') =>
      admin.merge(`/api/v1/namespaces/${namespace}/services/${name}`, {
        metadata: { annotations },
      }),
    /** `State Reason` by name, without the estate's prefix. */
    verdicts: ({ results }: Outcome) =>
      Object.fromEntries(
        results.map(({ name, state, reason }) => [
          name.replace(`${id}-`, ''),
          `${state} ${reason}`,
        ]),
      ),
  };
}

/** Anything but what a settled sweep needs: lists, its Secrets and Services, and a call to each pod. */
export function isBeyondRoutine({ verb, resource = '', uri }: AuditedRequest): boolean {
  const isRoutine = ['secrets', 'services'].includes(resource) || uri.includes('/proxy/');
  return verb !== 'list' && !(verb === 'get' && isRoutine);
}

/** The same product, with these changes to its shape. */
export const altered =
  (make: Maker, change: (shape: Awaited<ReturnType<Maker>>) => object): Maker =>
  async (host) => {
    const shape = await make(host);
    return { ...shape, ...change(shape) };
  };
