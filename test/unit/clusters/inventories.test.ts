import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { sourceProvider } from '../../../lib/clusters/sources/index.js';
import { call } from '../../../lib/clusters/sources/secrets-manager.js';
import { parseConfig } from '../../../lib/config/load.js';
import type { KubeApi } from '../../../lib/kube/api.js';
import type { Credentials } from '../../../lib/kube/auth/credentials.js';
import { coversServer } from '../../../lib/kube/auth/server-glob.js';
import { KubeError } from '../../../lib/kube/errors.js';
import { encode, type Json } from '../../support/cluster/client.js';
import { kubeconfig } from '../../support/cluster/kubeconfig.js';
import { folderWith } from '../kube/stand-in.js';

const SERVER = 'https://a.k8s.example';
const EKS = 'https://ab12.gr7.eu-west-1.eks.amazonaws.com';
const INSIDE = 'https://kubernetes.default.svc';
const ROLE = 'arn:aws:iam::111122223333:role/';
const HUB: Credentials = {
  server: 'https://hub.k8s.example',
  ca: { file: '/hub/ca.crt' },
  proxyUrl: 'http://ours.example/',
  login: { kind: 'token', token: 'of-the-hub' },
};
const exec = { apiVersion: 'client.authentication.k8s.io/v1', command: 'login' };

/** What a source makes of one Argo CD Secret: its credentials, or the message of its failure. */
async function argo(config: object, { source = {}, files = {}, ...fields }: Json = {}) {
  const text = JSON.stringify({ certificates: [], clusters: [{ argocd: {}, ...source }] });
  const [settings] = parseConfig(text, join(folderWith(files), 'certrotor.yaml')).clusters!;
  const given = { name: 'a', server: SERVER, config: JSON.stringify(config), ...fields };
  const data = Object.fromEntries(Object.entries<string>(given).map(([k, v]) => [k, encode(v)]));
  const secret = { metadata: { name: 'secret', labels: { 'example.com/zone': 'z1' } }, data };
  const api = { list: async () => [secret] } as unknown as KubeApi;
  const [{ credentials }] = await sourceProvider('argocd').list(settings, {
    requestTimeout: 1000,
    inHub: (work) => work(api, HUB),
  });
  return (credentials instanceof KubeError ? credentials.message : credentials) as Json;
}

describe("Argo CD's own credentials", () => {
  const source = { allow: { eksRoles: ['*'], commands: ['login'] } };

  test('are read in any letter case, but for the names of variables', async () => {
    const config = {
      AWSAuthConfig: { ClusterName: 'a', roleARN: `${ROLE}first`, roleArn: `${ROLE}last` },
      TLSClientConfig: { CAData: encode('ca'), caData: null },
    };
    expect(await argo(config, { source, server: EKS })).toMatchObject({
      login: { kind: 'eks', cluster: 'a', roleArn: `${ROLE}last` },
      ca: { text: 'ca' },
    });
    expect(await argo({ BearerToken: 't', proxyURL: 'http://proxy.example' })).toMatchObject({
      proxyUrl: 'http://proxy.example/',
    });
    const plugin = { execproviderconfig: { ...exec, Env: { Command: 'x' } } };
    expect(await argo(plugin, { source })).toContain('env: ["Command"]');
  });

  test('tell a plugin about its cluster when it asks', async () => {
    const execProviderConfig = { ...exec, provideClusterInfo: true, config: { Name: 'a' } };
    expect((await argo({ execProviderConfig }, { source })).login.clusterInfo).toMatchObject({
      server: SERVER,
      config: { Name: 'a' },
    });
  });

  test("take the region from an entry's env before its address", async () => {
    const args = ['aws', '--cluster-name', 'a', '--role-arn', `${ROLE}r`];
    const regionWith = async (env: object) => {
      const execProviderConfig = { command: 'argocd-k8s-auth', args, env };
      return (await argo({ execProviderConfig }, { source, server: EKS })).login.region;
    };
    expect(await regionWith({ AWS_REGION: 'us-east-2' })).toBe('us-east-2');
    expect(await regionWith({})).toBe('eu-west-1');
  });

  test('are only a token or password for its own cluster', async () => {
    const others = { execProviderConfig: exec, awsAuthConfig: { clusterName: 'a' } };
    expect(await argo(others, { source, server: INSIDE })).toContain('hub: true');
    expect(await argo({ ...others, bearerToken: 't' }, { server: INSIDE })).toEqual({
      ...HUB,
      login: { kind: 'token', token: 't' },
    });
  });
});

describe('providers', () => {
  const servers = ['*.k8s.example'];
  const theirs = { bearerToken: 'of-argo' };
  const using = (...providers: object[]) => ({ argocd: { providers } });
  const plugin = (...args: string[]) => using({ servers, execConfig: { command: 'login', args } });
  const own = (server: string) => ({ server, ca: 'our ca', credentials: { token: 'ours' } });

  test("sign in to EKS with our role in the entry's account", async () => {
    const args = `eks get-token --cluster-name $(eksCluster) --role-arn arn:aws:iam::$(awsAccount):role/certrotor`;
    const execConfig = { command: 'aws', args: args.split(' ') };
    const source = using({ servers: ['*.*.*.eks.amazonaws.com'], execConfig });
    const awsAuthConfig = { clusterName: 'prod', roleARN: `${ROLE}argo`, profile: 'theirs' };
    expect((await argo({ awsAuthConfig }, { source, server: EKS })).login).toMatchObject({
      kind: 'eks',
      cluster: 'prod',
      region: 'eu-west-1',
      roleArn: `${ROLE}certrotor`,
    });
    expect(await argo(theirs, { source, server: EKS })).toContain('no value for $(eksCluster)');
  });

  test("take an entry's address and CA, and none of its proxy, laxness or credential", async () => {
    const pair = { certData: encode('cert'), keyData: encode('key') };
    const tlsClientConfig = { ...pair, insecure: true, caData: encode('ca') };
    const config = { ...theirs, proxyUrl: 'http://theirs.example', tlsClientConfig };
    const credentials = await argo(config, {
      source: plugin('$(name)/$(labels.example.com/zone)'),
    });
    expect(credentials).toMatchObject({
      server: SERVER,
      ca: { text: 'ca' },
      login: { kind: 'exec', args: ['a/z1'] },
      insecureSkipTlsVerify: false,
    });
    expect(JSON.stringify(credentials)).not.toMatch(/of-argo|theirs|"cert"/);
  });

  test.each(['--role=admin', '-x', 'a b', 'a;b', 'file:///token', '../b', '$(name)', 'a\nb'])(
    'keep the name %j from a plugin',
    async (name) => {
      expect(await argo({}, { name, source: plugin('$(name)') })).toContain('goes to a plugin');
    },
  );

  test("never fall back on Argo CD's credential, or the hub's", async () => {
    const source = plugin();
    expect(await argo(theirs, { source, server: 'https://other.example' })).toMatch(
      /matches none of .* https:\/\/other\.example/,
    );
    expect(await argo(theirs, { source, server: INSIDE })).toMatchObject({
      ...HUB,
      login: { kind: 'exec' },
    });
    const allowed = { ...source, allow: { hub: true } };
    expect(await argo(theirs, { source: allowed, server: INSIDE })).toEqual(HUB);
  });

  test('use the whole context of the same name, else the next provider', async () => {
    const files = { own: kubeconfig({ a: own('https://ours.example') }) };
    const source = using({ kubeconfig: 'own' }, { kubeconfig: 'own', user: 'a', servers });
    expect(await argo(theirs, { source, files })).toMatchObject({
      server: 'https://ours.example',
      ca: { text: 'our ca' },
    });
    expect(await argo(theirs, { source, files, name: 'b' })).toMatchObject({
      server: SERVER,
      login: { token: 'ours' },
    });
  });

  test.each([
    [{ kubeconfig: 'absent' }, 'no such file'],
    [{ kubeconfig: 'corrupt' }, 'corrupt:1'],
    [{ kubeconfig: 'absent', user: 'a', servers }, 'no such file'],
    [{ kubeconfig: 'own', user: 'b', servers }, 'no user named "b"'],
  ])('%j fails its clusters, and no other identity stands in', async (provider, cause) => {
    const files = { own: kubeconfig({ a: own(SERVER) }), corrupt: 'users: [' };
    const source = using(provider, { servers, execConfig: exec });
    expect(await argo(theirs, { source, files })).toContain(cause);
  });
});

describe('servers', () => {
  test.each([
    ['*.k8s.example', 'https://A.k8s.example:443/', true],
    ['https://*.K8S.example/', SERVER, true],
    ['*.k8s.example', 'https://a.k8s.example:30443', false],
    ['*.k8s.example:*', 'https://a.k8s.example:30443', true],
    ['*.k8s.example', 'http://a.k8s.example', false],
    ['*.k8s.example', 'https://a.k8s.example/elsewhere', false],
    ['r.example/k8s/clusters/*', 'https://r.example/k8s/clusters/c-1', true],
    ['r.example/k8s/clusters/*', 'https://r.example/k8s/clusters/../../meta', false],
    ['*.k8s.example', 'https://a.b.k8s.example', false],
    ['10.0.*.*:6443', 'https://10.0.3.4:6443', true],
    ['10.0.*.*:6443', 'https://10.0.other.example:6443', false],
    ['[fd00::*]:6443', 'https://[fd00::1]:6443', true],
  ])('%s and %s: %s', (glob, server, covered) => {
    expect(coversServer([glob], new URL(server))).toBe(covered);
  });

  test('cover the TLS name too', () => {
    const covers = (name: string) => coversServer(['*.k8s.example'], new URL(SERVER), name);
    expect([covers('b.k8s.example'), covers('other.example')]).toEqual([true, false]);
  });

  test('let no spelling of an address lead a credential to another host', async () => {
    const part = fc.constantFrom(...'a.k8s.example other.example @ / \\ # ? : . %2e'.split(' '));
    const address = fc.array(part, { minLength: 1, maxLength: 4 }).map((all) => all.join(''));
    const source = { argocd: { providers: [{ servers: ['*.k8s.example'], execConfig: exec }] } };
    let accepted = 0;
    const property = fc.asyncProperty(address, async (text) => {
      const { server } = await argo({}, { source, server: `https://${text}` });
      if (!server) return;
      accepted++;
      expect(server).toMatch(/^https:\/\/[^/@]+\.k8s\.example\.?$/);
    });
    await fc.assert(property, { seed: 1, numRuns: 300 });
    expect(accepted).toBeGreaterThan(5);
  });
});

test.each([
  ['ValidationException', 'Rejected'],
  ['LimitExceededException', 'Rejected'],
  ['UnrecognizedClientException', 'ConnectionFailed'],
])("Secrets Manager's %s is %s", async (name, code) => {
  const send = () => Promise.reject(Object.assign(new Error('too long'), { name }));
  await expect(call('PutSecretValue', 60_000, send)).rejects.toMatchObject({ code });
});
