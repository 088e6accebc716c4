import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Cluster } from '../../../lib/clusters/cluster.js';
import {
  certrotor,
  forCluster,
  GRANT_RIGHTS,
  kubectl,
  type TypedFlags,
  withTypedFlags,
} from '../../../lib/job/remedy.js';

const told = (message: string, cluster: Partial<Cluster>, typed: TypedFlags = {}) =>
  forCluster(
    { message: `Why.\n${message}` },
    { name: 'eu', origin: 0, ...cluster } as Cluster,
    withTypedFlags({}, typed),
  )
    .message.split('\n')
    .slice(1)
    .map((line) => line.trim());
const inFile = (context: string) => ({
  store: { kind: 'file', path: '/fleet/eu.yaml', context } as const,
});
const BOTH = `${certrotor('reconcile')}\n${kubectl('get', 'pods')}`;

test.for<[string, Partial<Cluster>, TypedFlags, string, string]>([
  ['a member', {}, {}, '--cluster eu', '--context eu'],
  [
    'a member of a hub that was named',
    {},
    { context: 'hub', config: 'f' },
    '--context hub --config f --cluster eu',
    '--context eu',
  ],
  [
    'the current context',
    { origin: undefined, ...inFile('eu') },
    {},
    '--context eu',
    '--context eu',
  ],
  [
    'a context whose name several files have',
    inFile('default'),
    {},
    '--cluster eu',
    '--kubeconfig /fleet/eu.yaml --context default',
  ],
])('commands for %s', ([, cluster, typed, own, ofKubectl]) => {
  expect(told(BOTH, cluster, typed)).toEqual([
    `certrotor reconcile ${own}`,
    `kubectl ${ofKubectl} get pods`,
  ]);
});

test("a command for another cluster stays that cluster's", () => {
  expect(told(certrotor('retire', 'shop', '--cluster', 'us'), {}, { config: 'f' })).toEqual([
    'certrotor retire shop --cluster us --config f',
  ]);
});

test('missing rights get one command, where enroll can grant them', () => {
  const twice = `A. ${GRANT_RIGHTS}\nB. ${GRANT_RIGHTS}`;
  expect(told(twice, { name: '-x' }, { kubeconfig: 'my hub' })).toEqual([
    'A.',
    'B.',
    expect.stringMatching(/run:$/),
    "KUBECONFIG='my hub' certrotor enroll -- -x",
  ]);
  expect(told(twice, { origin: undefined }).join('\n')).toBe(twice);
});

test('a shell gives any name back as it was', () => {
  const names = fc.sample(fc.string({ minLength: 1 }), { seed: 1, numRuns: 300 });
  const script = names.flatMap((name) => told(certrotor('reconcile'), { name })).join('\n');
  const printed = execFileSync('sh', ['-c', `certrotor() { printf '%s\\n' "$3"; }\n${script}`], {
    encoding: 'utf8',
  });
  expect(printed.split('\n').slice(0, -1)).toEqual(names);
});
