import { describe, expect, it } from 'vitest';
import { KubeError } from '../../../lib/kube/errors.js';
import { PODS } from '../../../lib/servers/pods.js';
import { ENDPOINT_SLICES, endpointsOf, SERVICES } from '../../../lib/servers/route.js';

const FORBIDDEN = new KubeError('Forbidden', 'no');

const pod = (
  name: string,
  { port = 9443, portName = 'https', ready = 'True', metadata = {} } = {},
) => ({
  metadata: { name, ...metadata },
  spec: { containers: [{}, { ports: [{ name: portName, containerPort: port }] }] },
  status: { phase: 'Running', conditions: [{ type: 'Ready', status: ready }] },
});
const endpoint = (name: string, ready?: boolean) => ({
  addresses: ['192.0.2.1'],
  conditions: { ready },
  targetRef: { kind: 'Pod', name },
});
const slice = (...endpoints: object[]) => ({ ports: [{ name: '', port: 9443 }], endpoints });

interface Given {
  readonly spec?: object;
  readonly pods?: object[] | KubeError;
  readonly slices?: object[] | KubeError;
  readonly port?: number;
}

function find({ spec, pods = [], slices = [], port = 443 }: Given) {
  const service = SERVICES.schema.parse({
    metadata: { namespace: 'n', name: 's' },
    spec: { selector: { app: 'a' }, ports: [{ port: 443, targetPort: 'https' }], ...spec },
  });
  const backend = {
    service,
    pods: Array.isArray(pods) ? pods.map((each) => PODS.schema.parse(each)) : pods,
    slices: Array.isArray(slices)
      ? slices.map((each) => ENDPOINT_SLICES.schema.parse(each))
      : slices,
  };
  const found = endpointsOf(service, backend, port);
  return Array.isArray(found) ? found.map(({ name }) => name.replace('pod n/', '')) : found;
}

it('a port that the Service lacks, or has for UDP, is a fault, unless the Service is headless', () => {
  const pods = [pod('a')];
  expect(find({ pods, port: 8443 })).toBe('noSuchPort');
  expect(find({ pods, spec: { ports: [{ port: 443, protocol: 'UDP' }] } })).toBe('noSuchPort');
  expect(find({ pods, port: 8443, spec: { clusterIP: 'None' } })).toEqual(['a:8443']);
});

describe('the slices', () => {
  it('count for more than the pods, and only an endpoint that is said to be unready is left out', () => {
    const slices = [slice(endpoint('a', true), endpoint('b', false), endpoint('c'))];
    expect(find({ slices, pods: [pod('b'), pod('d')] })).toEqual(['a:9443', 'c:9443']);
    expect(find({ slices: [slice()], pods: [pod('d')] })).toEqual([]);
  });

  it("give the port that has the name of the Service's", () => {
    const ports = (metrics: number, hook: number) => [
      { name: 'metrics', port: metrics },
      { name: 'hook', port: hook },
    ];
    const slices = [
      { ports: ports(8080, 10250), endpoints: [endpoint('a')] },
      slice(endpoint('b')),
    ];
    expect(find({ spec: { ports: ports(80, 443) }, slices })).toEqual(['a:10250']);
  });

  it('name a pod once, though it has an address of each family', () => {
    expect(find({ slices: [slice(endpoint('a')), slice(endpoint('a'))] })).toEqual(['a:9443']);
  });

  it("keep an address that is no pod's, and need no right to list pods", () => {
    const slices = [slice(endpoint('a'), { addresses: ['192.0.2.7'] })];
    expect(find({ slices, pods: FORBIDDEN })).toEqual(['a:9443', '192.0.2.7:9443']);
  });
});

describe.each([
  ['where there are no slices', []],
  ['where the slices may not be listed', FORBIDDEN],
])('%s', (_, slices) => {
  it('a named port is looked up in each pod', () => {
    const pods = [pod('a'), pod('b', { port: 8443 }), pod('c', { portName: 'metrics' })];
    expect(find({ slices, pods })).toEqual(['a:9443', 'b:8443']);
  });

  it('unready and terminating pods count only where the Service sends calls to them', () => {
    const pods = [
      pod('a'),
      pod('b', { ready: 'False' }),
      pod('c', { metadata: { deletionTimestamp: 'now' } }),
    ];
    expect(find({ slices, pods })).toEqual(['a:9443']);
    expect(find({ slices, pods, spec: { publishNotReadyAddresses: true } })).toHaveLength(3);
  });

  it('a Service without a selector does not stand for every pod', () => {
    expect(find({ slices, pods: [pod('a')], spec: { selector: {} } })).toEqual(slices);
  });

  it('pods that may not be listed are not taken for none', () => {
    expect(find({ slices, pods: FORBIDDEN })).toBe(FORBIDDEN);
  });
});
