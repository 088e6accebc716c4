import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, it, vi } from 'vitest';
import { z } from 'zod';
import { run } from './run.js';

vi.setConfig({ testTimeout: 30_000 });

const folder = mkdtempSync(join(tmpdir(), 'certrotor-flags-'));
const at = (name: string): string => join(folder, name);

function writeFiles(port: number): void {
  const kubeconfig = (...names: string[]): object => ({
    'current-context': names[0],
    clusters: names.map((name) => ({
      name,
      cluster: { server: `http://127.0.0.1:${port}/${name}`, 'insecure-skip-tls-verify': true },
    })),
    contexts: names.map((name) => ({ name, context: { cluster: name, user: 'me' } })),
    users: [{ name: 'me', user: {} }],
  });
  const certificates = [{ name: 'shop', secret: 'shop/tls', service: 'shop/hook' }];
  const files = {
    default: kubeconfig('current', 'spare'),
    other: kubeconfig('eu', 'eu-2', 'us'),
    sole: { certificates },
    listed: { certificates, clusters: [{ kubeconfig: 'other' }] },
    hub: { certificates, clusters: [{ argocd: { namespace: 'argocd' } }] },
    signed: {
      certificates: certificates.map((each) => ({ ...each, issuer: { caSecret: 'pki/ca' } })),
      clusters: [{ kubeconfig: 'other' }],
    },
    mixed: {
      certificates,
      clusters: [{ kubeconfig: 'other' }, { argocd: { namespace: 'argocd' } }],
    },
    named: {
      certificates,
      clusters: [{ argocd: { namespace: 'argocd' } }],
      hub: { kubeconfig: 'other', context: 'us' },
    },
  };
  for (const [name, content] of Object.entries(files))
    writeFileSync(at(name), JSON.stringify(content));
}

afterAll(() => rmSync(folder, { recursive: true }));

async function reach(config: string, line: string) {
  const contacted = new Set<string>();
  // Each context has a path of its own here, and is refused. A run's late requests reach no other's.
  const server = createServer((request, response) => {
    contacted.add(request.url?.split('/')[1] ?? '');
    response.writeHead(401).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  writeFiles(z.object({ port: z.number() }).parse(server.address()).port);
  const args = line.split(' ').map((word) => word.replace(/^@(.*)/, (_, name: string) => at(name)));
  const { code, stderr } = await run(args, {
    KUBECONFIG: at('default'),
    CERTROTOR_CONFIG: config && at(config),
  });
  server.close().closeAllConnections();
  return { code, stderr, contacted: [...contacted].sort() };
}

describe.each([
  'status',
  'plan',
  'reconcile',
  'rotate shop',
  'retire shop',
  'cleanup shop',
  'release shop',
  'clusters',
  'wait shop --timeout 1s',
  `verify --absent-ca ${'ab'.repeat(32)}`,
  'scan',
  'discover',
])('%s', (command) => {
  it.each([
    ['the sole cluster', 'sole', 'spare'],
    ['the hub', 'hub', 'spare'],
    ['one of the listed clusters', 'listed', 'eu'],
  ])('takes --context for %s', async (_, config, context) => {
    expect((await reach(config, `${command} --context ${context}`)).contacted).toEqual([context]);
  });
});

it.each([
  ['sole', 'status', ['current']],
  ['hub', 'status', ['current']],
  ['named', 'status', ['us']],
  ['signed', 'reconcile --context eu', ['eu']],
  ['mixed', 'reconcile --context eu', ['current', 'eu']],
  ['sole', 'status --kubeconfig @other', ['eu']],
  ['sole', '--kubeconfig @other --context us status', ['us']],
  ['hub', 'status --kubeconfig @other', ['eu']],
  ['listed', 'status --context eu --cluster e*', ['eu']],
  ['', 'scan --context spare', ['spare']],
  ['', 'scan --kubeconfig @other', ['eu', 'eu-2', 'us']],
  ['sole', 'discover --kubeconfig @other --context eu', ['eu']],
])('with the configuration "%s", %s contacts %j', async (config, line, expected) => {
  expect((await reach(config, line)).contacted).toEqual(expected);
});

it.each([
  ['listed', 'reconcile --kubeconfig @default', 'Choose among them with --context'],
  ['named', 'reconcile --kubeconfig @default', 'Choose among them with --context'],
  ['signed', 'reconcile --kubeconfig @default', 'Choose among them with --context'],
  ['listed', 'reconcile --context spare', 'no cluster matches "spare"'],
  ['listed', 'reconcile --context eu*', 'give a glob to --cluster'],
  ['listed', 'reconcile --context eu --cluster us', 'does not match --context'],
  ['sole', 'reconcile --context eu', 'there is no context "eu"'],
  ['sole', 'reconcile --context spore', 'did you mean "spare"?'],
  ['hub', 'reconcile --context eu', 'there is no context "eu"'],
  ['sole', 'reconcile --kubeconfig @absent', 'absent'],
  ['sole', 'reconcile --context ', 'It is empty'],
  ['', 'scan --kubeconfig @other --context spare', 'no cluster matches "spare"'],
  ['', 'kms-ca --key-id alias/ca --context eu', 'reaches no cluster; leave out --context'],
])('with the configuration "%s", %s is refused', async (config, line, message) => {
  const stderr = expect.stringContaining(message);
  expect(await reach(config, line)).toEqual({ code: 2, stderr, contacted: [] });
});
