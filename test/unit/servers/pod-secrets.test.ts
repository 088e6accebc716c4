import { describe, expect, it } from 'vitest';
import { RESTARTED_AT, secretsOf, startedAfter } from '../../../lib/servers/pods.js';
import { SECOND } from '../../../lib/util/time.js';
import { podWith } from './sample-workloads.js';

const mounting = (mount: object, volume: object = { secret: { secretName: 'tls' } }) => ({
  containers: [{ volumeMounts: [{ name: 'v', mountPath: '/certs', ...mount }] }],
  volumes: [{ name: 'v', ...volume }],
});
const withItem = (key: string, path: string) => ({
  secret: { secretName: 'tls', items: [{ key, path }] },
});
const variable = (key: string) => ({
  env: [{ valueFrom: { secretKeyRef: { name: 'tls', key } } }],
});

it.for<[string, 'updated' | 'frozen' | 'missing', object]>([
  ['a volume', 'updated', mounting({})],
  [
    'a projected volume',
    'updated',
    mounting({}, { projected: { sources: [{ secret: { name: 'tls' } }] } }),
  ],
  ['a volume that nothing mounts', 'missing', mounting({ name: 'other' })],
  ['items that leave the key out', 'missing', mounting({}, withItem('ca.crt', 'ca'))],
  ['a subPath to the key', 'frozen', mounting({ subPath: 'tls.key' })],
  ['a subPath to another entry', 'missing', mounting({ subPath: 'ca.crt' })],
  [
    "a subPath to the key's folder",
    'frozen',
    mounting({ subPath: 'a' }, withItem('tls.key', 'a/key')),
  ],
  ['a subPathExpr', 'frozen', mounting({ subPathExpr: '$(FILE)' })],
  ['a variable', 'frozen', { containers: [variable('tls.key')] }],
  ['a variable of an init container', 'frozen', { initContainers: [variable('tls.key')] }],
  ['a variable for another entry', 'missing', { containers: [variable('ca.crt')] }],
  ['envFrom', 'frozen', { containers: [{ envFrom: [{ secretRef: { name: 'tls' } }] }] }],
  [
    'envFrom a ConfigMap',
    'missing',
    { containers: [{ envFrom: [{ configMapRef: { name: 'tls' } }] }] },
  ],
])('the key of a pod with %s is %s', ([, expected, fields]) => {
  const { spec } = podWith({}, fields);
  expect([secretsOf(spec, 'tls.key'), secretsOf(spec, 'tls.key', true)]).toEqual(
    { updated: [['tls'], ['tls']], frozen: [['tls'], []], missing: [[], []] }[expected],
  );
});

it('a pod has a Secret of which it takes any entry', () => {
  expect(secretsOf(podWith({}, { containers: [variable('ca.crt')] }).spec)).toEqual(['tls']);
});

describe('whether a pod started after a write', () => {
  const WRITE = Date.UTC(2030, 0, 1) + 400;
  const at = (offset: number | undefined) =>
    offset === undefined ? undefined : new Date(WRITE + offset).toISOString();

  it.for<[string, number | undefined, number | undefined, boolean]>([
    ['it started in the next second', 600, undefined, true],
    ['it started in the same second', -400, undefined, false],
    ['it started in the same second, for a restart that followed the write', -400, 100, true],
    ['it started in the same second, for a restart before the write', -400, -100, false],
    ['it has the annotation of a restart, and is older than that', -10 * SECOND, 100, false],
    ['it has not started', undefined, 100, false],
  ])('is known when %s', ([, start, restart, expected]) => {
    const pod = podWith(
      { annotations: { [RESTARTED_AT]: at(restart) } },
      {},
      { startTime: at(start) },
    );
    expect(startedAfter(pod, WRITE)).toBe(expected);
  });
});
