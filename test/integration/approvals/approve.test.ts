import * as r from '../../unit/approvals/requests.js';
import { X509Certificate } from 'node:crypto';
import { afterAll, expect } from 'vitest';
import { type Access, createClient, decode, type Json } from '../../support/cluster/client.js';
import { startSigner } from '../../support/cluster/controller-manager.js';
import { confinedUser, isAllowed } from '../../support/cluster/rbac.js';
import { eventually } from '../../support/eventually.js';
import { createOperator } from '../../support/operator.js';
import { useCluster } from '../../support/scenario.js';

const { plane, admin, test } = await useCluster();
const signer = await startSigner(plane);
afterAll(() => signer.stop());

const CSRS = '/apis/certificates.k8s.io/v1/certificatesigningrequests';
const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const GROUP = 'certificates.k8s.io';
const { cn, o, dns, ip } = r;

async function mayCreate(group: string, resource: string) {
  const metadata = { name: `${group}-${resource.replace('/', '-')}` };
  const rules = [{ apiGroups: [GROUP], resources: [resource], verbs: ['create'] }];
  await admin.create(`${RBAC}/clusterroles`, { metadata, rules });
  await admin.create(`${RBAC}/clusterrolebindings`, {
    metadata,
    roleRef: { kind: 'ClusterRole', name: metadata.name },
    subjects: [
      { kind: 'Group', name: group },
      { kind: 'User', name: group },
    ],
  });
  await eventually('the role holds', () =>
    isAllowed(admin, group, { verb: 'create', group: GROUP, resource }),
  );
}
await mayCreate('system:authenticated', 'certificatesigningrequests');

/** With only the rights that `certrotor manifests` grants for the rule. */
async function approver(rule: { name: string } & Json) {
  const { access, grant } = await confinedUser(plane, `approver-${rule.name}`);
  return createOperator(plane.folder, { main: access }, { csrApprovals: [rule] }, grant);
}

const submit = (user: Access, name: string, spec: object) =>
  createClient(user).create(CSRS, { metadata: { name }, spec });
const statusOf = async (name: string) =>
  (await admin.get(`${CSRS}/${encodeURIComponent(name)}`)).status;
const issued = async (name: string) =>
  decode(await eventually(`${name} is signed`, async () => (await statusOf(name)).certificate));
const reasons = ({ results }: Json) =>
  Object.fromEntries(results.map(({ name, reason }: Json) => [name, reason]));

test('a node with three DNS names and several IPs, none in DNS, gets its certificate and no near miss does', async () => {
  const addresses = [
    ['Hostname', 'node1'],
    ['InternalDNS', 'node1.rack.invalid'],
    ['ExternalDNS', 'n1.example.com.'],
    ['ExternalDNS', '192.0.2.9.'],
    ['InternalIP', '192.0.2.1'],
    ['InternalIP', '2001:DB8:0::1'],
    ['ExternalIP', '198.51.100.1'],
  ].map(([type, address]) => ({ type, address }));
  await admin.create('/api/v1/nodes', { metadata: { name: 'node1' }, status: { addresses } });
  const own = [
    dns('node1'),
    dns('node1.rack.invalid'),
    dns('n1.example.com.'),
    ip('192.0.2.1'),
    ip('20010db8'.padEnd(31, '0') + '1'),
    ip('198.51.100.1'),
  ];
  async function ask(
    name: string,
    { node = 'node1', claim = node, group = 'system:nodes', names = own }: Json,
  ) {
    const subject = [o('system:nodes'), cn(`system:node:${claim}`)];
    await submit(await plane.certificateUser(`system:node:${node}`, group), name, {
      request: r.base64(r.requestPem({ subject, extensions: [r.sans(...names)] })),
      signerName: 'kubernetes.io/kubelet-serving',
      usages: ['digital signature', 'server auth'],
    });
  }
  await ask('exact', {});
  await ask('longer-name', { names: [...own, dns('node10')] });
  await ask('longer-address', { names: [...own, ip('192.0.2.10')] });
  await ask('address-as-name', { names: [...own, dns('192.0.2.1')] });
  await ask('dot-added', { names: [dns('node1.')] });
  await ask('dot-dropped', { names: [dns('n1.example.com')] });
  await ask('address-with-dot', { names: [dns('192.0.2.9.')] });
  await ask('with-uri', { names: [...own, r.uri('spiffe://node1')] });
  await ask('other-cn', { claim: 'node10' });
  await ask('no-node', { node: 'node10' });
  await ask('not-a-node', { group: 'people' });
  const misses = {
    'longer-name': 'SanNotOnNode',
    'longer-address': 'SanNotOnNode',
    'address-as-name': 'SanNotOnNode',
    'dot-added': 'SanNotOnNode',
    'dot-dropped': 'SanNotOnNode',
    'address-with-dot': 'SanNotOnNode',
    'with-uri': 'SanNotAllowed',
    'other-cn': 'CommonNameNotAllowed',
    'no-node': 'NodeNotFound',
    'not-a-node': 'RequesterNotAllowed',
  };
  const cli = await approver({ name: 'kubelets', preset: 'kubelet-serving' });

  expect(reasons(await cli.run('plan'))).toEqual({ exact: 'AwaitingApproval', ...misses });
  expect(await statusOf('exact')).toEqual({});
  expect(reasons(await cli.succeed('reconcile'))).toEqual({ exact: 'AutoApproved', ...misses });

  const certificate = new X509Certificate(await issued('exact'));
  expect(certificate.verify(new X509Certificate(plane.product.ca).publicKey)).toBe(true);
  expect(certificate.subjectAltName?.split(', ')).toHaveLength(6);
  for (const name of Object.keys(misses)) expect(await statusOf(name)).toEqual({});
  expect(reasons(await cli.succeed('plan'))).toEqual(misses);
  const { items } = await admin.get('/api/v1/events?fieldSelector=involvedObject.name=exact');
  expect(items).toMatchObject([{ reason: 'AutoApproved' }]);
});

test("a seed's certificate signs in, if a review finds that its requester may ask", async () => {
  await mayCreate('bootstrappers', 'certificatesigningrequests/seedclient');
  const keys = r.newKeys();
  const subject = [o('gardener.cloud:system:seeds'), cn('gardener.cloud:system:seed:eu')];
  const spec = (parts = {}) => ({
    request: r.base64(r.requestPem({ subject, keys, ...parts })),
    signerName: 'kubernetes.io/kube-apiserver-client',
    usages: ['key encipherment', 'digital signature', 'client auth'],
  });
  const gardenlet = await plane.certificateUser('gardenlet', 'bootstrappers');
  await submit(gardenlet, 'seed', spec());
  await submit(gardenlet, 'seed-uri', spec({ extensions: [r.sans(r.uri('spiffe://eu'))] }));
  await submit(gardenlet, 'seed-usages', {
    ...spec(),
    usages: ['digital signature', 'client auth'],
  });
  await submit(gardenlet, 'seed-signer', { ...spec(), signerName: 'example.com/other' });
  await submit(await plane.certificateUser('gardenlet', 'others'), 'seed-group', spec());
  const cli = await approver({ name: 'seeds', preset: 'gardener-seed' });

  expect(reasons(await cli.succeed('reconcile'))).toEqual({
    seed: 'AutoApproved',
    'seed-uri': 'SanNotAllowed',
    'seed-usages': 'UsageNotAllowed',
    'seed-group': 'AccessReviewRefused',
  });

  const key = String(keys.privateKey.export({ type: 'pkcs8', format: 'pem' }));
  const seed = createClient({ ...plane.product, credentials: { key, cert: await issued('seed') } });
  const { status } = await seed.create('/apis/authentication.k8s.io/v1/selfsubjectreviews', {});
  expect(status.userInfo.username).toBe('gardener.cloud:system:seed:eu');
});

test('a denial says why, whatever the request is called', async () => {
  const name = 'odd ?name#\x1b[2J';
  const parts = { subject: [...r.TEAM_SUBJECT, o('system:masters')] };
  await submit(await plane.certificateUser('dev-1', 'team'), name, r.teamSpec(parts));
  const cli = await approver({ ...r.TEAM_RULE, deny: true });

  expect(reasons(await cli.succeed('reconcile'))).toEqual({ 'odd ?name#\\u001b[2J': 'AutoDenied' });
  expect((await statusOf(name)).conditions).toMatchObject([
    { type: 'Denied', status: 'True', message: expect.stringContaining('system:masters') },
  ]);
});

test('a request that is swapped for another after the check is not approved', async ({ proxy }) => {
  const signerName = 'example.com/swapped';
  const user = await plane.certificateUser('dev-1', 'team');
  await submit(user, 'swapped', r.teamSpec({}, { signerName }));
  const access = await proxy({
    async before({ mutates }) {
      if (!mutates) return undefined;
      await admin.delete(`${CSRS}/swapped`);
      await submit(user, 'swapped', r.teamSpec({ subject: [cn('root')] }, { signerName }));
      return undefined;
    },
  });
  const csrApprovals = [{ ...r.TEAM_RULE, signerName }];
  const cli = await createOperator(plane.folder, { main: access }, { csrApprovals });

  expect(reasons(await cli.succeed('reconcile'))).toEqual({ swapped: 'RequestChanged' });
  expect(await statusOf('swapped')).toEqual({});
});
