import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import type { Cluster } from '../../../lib/clusters/cluster.js';
import { loadClusters } from '../../../lib/clusters/fleet.js';
import { sourceProvider } from '../../../lib/clusters/sources/index.js';
import { parseConfig } from '../../../lib/config/load.js';
import type { KubeApi } from '../../../lib/kube/api.js';
import type { Credentials } from '../../../lib/kube/auth/credentials.js';
import { encode } from '../../support/cluster/client.js';
import { at, ca, failure, folderWith, json, secrets, standIn, status } from '../kube/stand-in.js';

/** Never dialled. */
const server = (number: number) => `https://127.0.0.${number}:1`;

function kubeconfig(servers: Record<string, string>, token = 'ours') {
  const names = Object.keys(servers);
  return stringify({
    'current-context': names[0],
    clusters: names.map((name) => ({
      name,
      cluster: { server: servers[name], 'certificate-authority-data': btoa(ca.cert) },
    })),
    users: [{ name: 'u', user: { token } }],
    contexts: names.map((name) => ({ name, context: { cluster: name, user: 'u' } })),
  });
}

function argoSecret(name: string, address: string, config: object | string = { bearerToken: 't' }) {
  const text = typeof config === 'string' ? config : JSON.stringify(config);
  const data = { name: encode(name), server: encode(address), config: encode(text) };
  return { metadata: { name: 'entry', resourceVersion: '1' }, data };
}

/** A hub that lists these Argo CD Secrets, and forbids all else. */
async function fleetOf(clusters: object[], items: object[], files: Record<string, string> = {}) {
  const hub = await standIn((response, { url }) =>
    (url.includes('/argocd/') ? json({ metadata: {}, items }) : status(403))(response),
  );
  const folder = folderWith({ ...files, hub: kubeconfig({ hub: hub.url }) });
  const text = JSON.stringify({ certificates: [], clusters, hub: { kubeconfig: 'hub' } });
  const config = parseConfig(text, join(folder, 'certrotor.yaml'));
  return { folder, load: (before?: Cluster[]) => loadClusters(config, {}, before) };
}

const serverOf = (fleet: Cluster[], name: string) =>
  fleet.find((each) => each.name === name)?.credentials?.().server;

async function whyNot(cluster: Cluster) {
  const api = cluster.connect({ requestTimeout: 1000 });
  return (await failure(api.get(secrets, at))).message;
}

describe('one bad Argo CD entry fails alone', () => {
  const good = argoSecret('good', server(1));

  test('with a very long group of short flags', async () => {
    const args = ['aws', `-${'a'.repeat(200_000)}`];
    const bad = argoSecret('bad', server(2), {
      execProviderConfig: { command: 'argocd-k8s-auth', args },
    });
    const { load } = await fleetOf([{ argocd: {} }], [good, bad]);
    expect(serverOf(await load(), 'good')).toBe(server(1));
  });

  test('with a deeply nested config for its plugin', async () => {
    const deep = '['.repeat(20_000) + ']'.repeat(20_000);
    const bad = argoSecret(
      'bad',
      server(2),
      `{"execProviderConfig": {"command": "x", "config": ${deep}}}`,
    );
    const execConfig = { command: 'login', provideClusterInfo: true };
    const providers = [{ servers: ['127.0.0.*:1'], execConfig }];
    const { load } = await fleetOf([{ argocd: { providers } }], [good, bad]);
    expect(serverOf(await load(), 'good')).toBe(server(1));
  });
});

describe('names', () => {
  const edges = {
    'own/edge-1.yaml': kubeconfig({ default: server(1) }),
    'own/edge-2.yaml': kubeconfig({ default: server(2) }),
  };
  const both = [{ kubeconfig: 'own' }, { argocd: {} }];

  test("a stored entry does not take the name of a file's cluster", async () => {
    const { load } = await fleetOf(both, [argoSecret('edge-1', server(9))], edges);
    expect(serverOf(await load(), 'edge-1')).not.toBe(server(9));
  });

  test('nor that of a last good cluster, whose file cannot be read just now', async () => {
    const items = [argoSecret('other', server(8))];
    const files = { 'own/prod.yaml': kubeconfig({ prod: server(1) }) };
    const { load, folder } = await fleetOf(both, items, files);
    const before = await load();
    writeFileSync(join(folder, 'own/prod.yaml'), 'contexts: [');
    items.push(argoSecret('prod', server(9)));
    expect(serverOf(await load(before), 'prod')).not.toBe(server(9));
  });

  test('a stored entry does not hide a source that cannot be read', async () => {
    const sources = [{ secrets: { namespace: 'fleet' } }, { argocd: {} }];
    const { load } = await fleetOf(sources, [argoSecret('secrets:fleet', server(9))]);
    expect((await load()).filter(({ unreadable }) => unreadable)).toHaveLength(1);
  });
});

describe('a provider with a folder of kubeconfigs', () => {
  const files = {
    'own/prod.yaml': kubeconfig({ 'prod-eu': server(1), tools: server(3) }),
    'own/staging.yaml': kubeconfig({ 'staging-eu': server(2), tools: server(3) }),
  };
  const next = { servers: ['127.0.0.*:1'], execConfig: { command: 'login' } };
  const sources = [{ argocd: { providers: [{ kubeconfig: 'own' }, next] } }];

  test('gives a cluster no context of another name', async () => {
    const { load } = await fleetOf(sources, [argoSecret('prod', server(4))], files);
    expect(serverOf(await load(), 'prod')).toBe(server(4));
  });

  test("lets no later provider's identity stand in for a context that it has twice", async () => {
    const { load } = await fleetOf(sources, [argoSecret('tools', server(3))], files);
    const [tools] = await load();
    expect(tools?.credentials?.().login.kind).not.toBe('exec');
  });
});

describe('a kubeconfig that is pasted where its path belongs is not shown', () => {
  const pasted = 'users:\n- name: u\n  user:\n    token: keep-this-quiet\n';

  test("for a provider's user", async () => {
    const providers = [{ servers: ['127.0.0.*:1'], kubeconfig: pasted, user: 'u' }];
    const { load } = await fleetOf([{ argocd: { providers } }], [argoSecret('a', server(1))]);
    expect(await whyNot((await load())[0]!)).not.toContain('keep-this-quiet');
  });

  test('for the hub', async () => {
    const given = { certificates: [], clusters: [{ argocd: {} }], hub: { kubeconfig: pasted } };
    const config = parseConfig(JSON.stringify(given), join(folderWith(), 'certrotor.yaml'));
    expect((await failure(loadClusters(config, {}))).message).not.toContain('keep-this-quiet');
  });
});

test("Argo CD's own cluster may be a hub behind kubectl proxy", async () => {
  const given = { certificates: [], clusters: [{ argocd: {}, allow: { hub: true } }] };
  const [source] = parseConfig(JSON.stringify(given), '/certrotor.yaml').clusters!;
  const hub: Credentials = {
    server: 'http://127.0.0.1:1',
    insecureSkipTlsVerify: true,
    login: { kind: 'none' },
  };
  const entry = argoSecret('in-cluster', 'https://kubernetes.default.svc', {});
  const api = { list: async () => [entry] } as unknown as KubeApi;
  const [listing] = await sourceProvider('argocd').list(source!, {
    requestTimeout: 1000,
    inHub: (work) => work(api, hub),
  });
  expect(listing?.credentials).toEqual(hub);
});
