import { expect, test } from 'vitest';
import { backendsOf } from '../../../../lib/certificates/live/backends.js';
import type { KubeApi } from '../../../../lib/kube/api.js';

const pod = (name: string, { port = 9443, ready = 'True', metadata = {} } = {}) => ({
  metadata: { name, ...metadata },
  spec: { containers: [{}, { ports: [{ name: 'https', containerPort: port }] }] },
  status: { phase: 'Running', conditions: [{ type: 'Ready', status: ready }] },
});

async function find(spec: object, pods: object[], ports = [443], shared = false) {
  const service = {
    spec: { selector: { app: 'a' }, ports: [{ port: 443, targetPort: 'https' }], ...spec },
  };
  const unused = () => Promise.reject(new Error('The check only reads'));
  const api: KubeApi = {
    get: async ({ schema }) => schema.parse(service),
    list: async ({ schema }) => pods.map((each) => schema.parse(each)),
    create: unused,
    patch: unused,
    delete: unused,
  };
  const backends = await backendsOf(api, { namespace: 'n', name: 's' }, { ports, shared });
  return 'none' in backends
    ? backends.none
    : backends.found.map(({ pod, port }) => `${pod.name}:${port}`);
}

test('a named port is looked up in each pod', async () => {
  expect(await find({}, [pod('a'), pod('b', { port: 8443 })])).toEqual(['a:9443', 'b:8443']);
});

test('unready and terminating pods count only where the Service sends calls to them', async () => {
  const pods = [
    pod('a'),
    pod('b', { ready: 'False' }),
    pod('c', { metadata: { deletionTimestamp: 'now' } }),
  ];
  expect(await find({}, pods)).toEqual(['a:9443']);
  expect(await find({ publishNotReadyAddresses: true }, pods)).toHaveLength(3);
});

test("a port that the Service lacks is a fault, unless it may be another service's", async () => {
  expect(await find({}, [pod('a')], [8443])).toContain('has no port 8443');
  expect(await find({}, [pod('a')], [8443], true)).toEqual(['a:9443']);
});

test('a Service without a selector does not stand for every pod', async () => {
  expect(await find({ selector: {} }, [pod('a')])).toContain('set liveAddresses');
});
