import { mkdir, mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { runCli } from '../../support/cli.js';
import { encode, type Json } from '../../support/cluster/client.js';
import { writeKubeconfig } from '../../support/cluster/kubeconfig.js';
import { applyManifest } from '../../support/cluster/rbac.js';
import { eventually } from '../../support/eventually.js';
import { useCluster } from '../../support/scenario.js';

const { test, plane, admin } = await useCluster();
const { server, ca } = plane.product;
const token = 'token' in plane.product.credentials ? plane.product.credentials.token : '';
const servers = [new URL(server).host];
const GROUP = 'multicluster.x-k8s.io';

/** Gives the token only if it is told the tenant `good`, and its argument is a cluster's name. */
const PLUGIN = `#!/bin/sh
case "$1 $KUBERNETES_EXEC_INFO" in --cluster=*'"tenant":"good"'*) token=${token};; *) token=revoked;; esac
echo '{"apiVersion":"client.authentication.k8s.io/v1beta1","kind":"ExecCredential","status":{"token":"'$token'"}}'`;

/** A file with no job in it, which is all that these commands need. */
async function fleet(source: object, hub = plane.product) {
  const folder = await mkdtemp(join(plane.folder, 'fleet-'));
  await writeKubeconfig(join(folder, 'hub'), { hub });
  await writeFile(join(folder, 'login'), PLUGIN, { mode: 0o700 });
  const config = { hub: { kubeconfig: 'hub' }, requestTimeout: '60s', clusters: [source] };
  await writeFile(join(folder, 'certrotor.yaml'), stringify(config));
  async function run(line: string) {
    const exit = await runCli(line.split(' '), { folder });
    expect(exit.stdout + exit.stderr).not.toContain(token);
    expect(exit.code, exit.stderr).not.toBe(2);
    return exit;
  }
  async function clusters(flags = ''): Promise<Json> {
    const { results } = JSON.parse((await run(`clusters -o json ${flags}`.trim())).stdout);
    return Object.fromEntries(results.map((each: Json) => [each.cluster, each]));
  }
  return { folder, run, clusters };
}

const failing = (cause: string) => ({
  state: 'Unreachable',
  message: expect.stringContaining(cause),
});

const profileCrd = (version: string) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `clusterprofiles.${GROUP}` },
  spec: {
    group: GROUP,
    scope: 'Namespaced',
    names: { kind: 'ClusterProfile', plural: 'clusterprofiles' },
    versions: ['v1alpha1', 'v1alpha2'].map((name) => ({
      name,
      served: name === version,
      storage: name === 'v1alpha1',
      schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
    })),
  },
});

test.concurrent('each ClusterProfile is a cluster, under the RBAC of manifests --hub', async () => {
  await admin.create('/api/v1/namespaces', { metadata: { name: 'profiles' } });
  const execConfig = { command: './login', args: ['--cluster=$(name)'], provideClusterInfo: true };
  const providers = [
    { name: 'ours', servers, execConfig },
    { name: 'second', servers, execConfig: { command: './absent' } },
  ];
  const source = {
    clusterProfiles: { namespace: 'profiles', selector: '!retired', providers },
    labels: { fleet: 'a' },
  };
  const { run, clusters } = await fleet(source, await plane.limitedUser('reader', []));
  const SOURCE = 'clusterProfiles:profiles';
  expect(await clusters()).toMatchObject({ [SOURCE]: failing('list clusterprofiles') });

  const printed = await run('manifests --hub --name reader --namespace default');
  expect(printed.stdout + printed.stderr).not.toMatch(/secret/i);
  for (const document of parseAllDocuments(printed.stdout))
    await applyManifest(admin, document.toJS());
  await eventually('the role is in force', async () =>
    (await clusters())[SOURCE].message.includes('no CRD'),
  );

  await applyManifest(admin, profileCrd('v1alpha1'));
  const path = (version: string) => `/apis/${GROUP}/${version}/namespaces/profiles/clusterprofiles`;
  await eventually('the CRD is served', () => admin.get(path('v1alpha1')));
  const offer = (name: string, tenant: string, more = {}) => ({
    name,
    cluster: {
      server,
      'certificate-authority-data': encode(ca),
      extensions: [{ name: 'client.authentication.k8s.io/exec', extension: { tenant } }],
      ...more,
    },
  });
  const good = offer('ours', 'good');
  const statuses = {
    east: { accessProviders: [offer('second', 'good'), good] },
    older: { credentialProviders: [good] },
    both: { credentialProviders: [offer('ours', 'bad')], accessProviders: [good] },
    proxied: { accessProviders: [offer('ours', 'good', { 'proxy-url': 'http://127.0.0.1:1' })] },
    tenant: { accessProviders: [offer('ours', 'bad')] },
    moved: { accessProviders: [offer('ours', 'good', { server: 'https://127.0.0.1:1' })] },
    foreign: { accessProviders: [offer('theirs', 'good')] },
    malformed: { accessProviders: 'none' },
    pending: undefined,
    retired: { accessProviders: [good] },
  };
  for (const [name, status] of Object.entries(statuses)) {
    await admin.create(path('v1alpha1'), {
      apiVersion: `${GROUP}/v1alpha1`,
      kind: 'ClusterProfile',
      metadata: { name, labels: { [name]: 'yes' } },
      status,
    });
  }
  const ready = { reason: 'Ready' };
  await eventually('all are listed', async () => (await admin.get(path('v1alpha1'))).items[9]);
  const found = await clusters();
  expect(found).toMatchObject({
    east: { ...ready, labels: { east: 'yes', fleet: 'a' } },
    older: ready,
    both: ready,
    proxied: ready,
    tenant: { reason: 'Unauthorized' },
    moved: failing('It offers https://127.0.0.1:1 for "ours"'),
    foreign: failing('for "theirs"'),
    malformed: failing('status.accessProviders'),
    pending: failing('no address yet'),
  });
  expect(found.retired).toBeUndefined();

  await applyManifest(admin, profileCrd('v1alpha2'));
  await eventually('only the newer version is served', async () => {
    await admin.get(path('v1alpha2'));
    return (await admin.send('GET', path('v1alpha1'))).status === 404;
  });
  expect(await clusters('--cluster east')).toMatchObject({ east: ready });
});

test.concurrent("Argo CD's list is worked with our login, and namesakes fail alone", async () => {
  await admin.create('/api/v1/namespaces', { metadata: { name: 'argocd' } });
  const entries = {
    a: { name: 'prod', server, bearerToken: 'revoked' },
    b: { name: 'outside', server: server.replace('127.0.0.1', 'localhost'), bearerToken: token },
    c: { name: 'twin', server, bearerToken: token },
    d: { name: 'twin', server, bearerToken: token },
  };
  for (const [name, { bearerToken, ...fields }] of Object.entries(entries)) {
    const config = JSON.stringify({ bearerToken, tlsClientConfig: { caData: encode(ca) } });
    await admin.create('/api/v1/namespaces/argocd/secrets', {
      metadata: { name, labels: { 'argocd.argoproj.io/secret-type': 'cluster', id: name } },
      stringData: { ...fields, config },
    });
  }
  const providers = [{ kubeconfig: 'hub', user: 'hub', servers }];
  const { folder, run, clusters } = await fleet({ argocd: { providers } });
  const expected = {
    prod: { reason: 'Ready', labels: { id: 'a' } },
    outside: failing('matches none'),
    twin: failing('argocd/c, the Argo CD Secret argocd/d'),
    'twin (2)': { ...failing('2 clusters are named "twin"'), labels: { id: 'd' } },
  };
  expect(await clusters()).toMatchObject(expected);

  await writeFile(join(folder, 'found.yaml'), (await run('discover')).stdout);
  expect(await clusters('--config found.yaml')).toMatchObject(expected);
});

test.concurrent('discover leads back to k3s kubeconfigs under the same names', async () => {
  const { folder, run, clusters } = await fleet({ kubeconfig: 'k3s' });
  await mkdir(join(folder, 'k3s'));
  for (const name of ['edge-1', 'edge-2'])
    await writeKubeconfig(join(folder, 'k3s', `${name}.yaml`), { default: plane.product });

  const { stdout } = await run('discover');
  expect(parse(stdout).clusters).toEqual([{ kubeconfig: './k3s' }]);
  expect(parse((await run('discover --cluster edge-2')).stdout).clusters).toEqual([
    { kubeconfig: './k3s/edge-2.yaml', contexts: ['default'] },
  ]);
  await writeFile(join(folder, 'found.yaml'), stdout);
  expect(Object.keys(await clusters('--config found.yaml'))).toEqual(['edge-1', 'edge-2']);
});

test.concurrent(
  "the token of a cloud's plugin reaches only the listed servers",
  async ({ proxy }) => {
    const seen: string[] = [];
    const other = await proxy({ before: ({ path }) => void seen.push(path) });
    // Only its name is the cloud's.
    const command = join(await mkdtemp(join(plane.folder, 'plugin-')), 'aws-iam-authenticator');
    await writeFile(command, PLUGIN.replace('revoked', token), { mode: 0o700 });
    await admin.create('/api/v1/namespaces', { metadata: { name: 'plugins' } });
    const apiVersion = 'client.authentication.k8s.io/v1beta1';
    const config = JSON.stringify({
      execProviderConfig: { apiVersion, command, args: ['token', '-i', 'prod', '--cache'] },
      tlsClientConfig: { caData: encode(ca) },
    });
    for (const [name, address] of Object.entries({ listed: server, unlisted: other.server }))
      await admin.create('/api/v1/namespaces/plugins/secrets', {
        metadata: { name, labels: { 'argocd.argoproj.io/secret-type': 'cluster' } },
        stringData: { name, server: address, config },
      });

    const { clusters } = await fleet({
      argocd: { namespace: 'plugins' },
      allow: { commands: [command], servers },
    });

    expect(await clusters()).toMatchObject({
      listed: { reason: 'Ready' },
      unlisted: failing('AWS identity'),
    });
    expect(seen).toEqual([]);
  },
);
