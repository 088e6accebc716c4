import { afterAll, expect, test } from 'vitest';
import { createClient } from '../../support/cluster/client.js';
import { startControlPlane } from '../../support/cluster/control-plane.js';
import { createOperator } from '../../support/operator.js';
import { oldControlPlaneBinaries } from '../../support/programs/binaries.js';
import { TEAM_RULE, teamSpec } from '../../unit/approvals/requests.js';

const CSRS = '/apis/certificates.k8s.io/v1beta1/certificatesigningrequests';
const plane = await startControlPlane(await oldControlPlaneBinaries());
afterAll(() => plane.stop());

test('requests are approved on Kubernetes 1.18, which serves only v1beta1', async () => {
  expect((await plane.admin.send('GET', '/apis/certificates.k8s.io/v1')).status).toBe(404);
  const user = createClient(await plane.certificateUser('dev-1'));
  const metadata = { name: 'good', labels: { team: 'shop' }, finalizers: ['example.com/keep'] };
  await user.create(CSRS, { metadata, spec: teamSpec() });
  await user.create(CSRS, { metadata: { name: 'miss' }, spec: teamSpec({}, { usages: ['any'] }) });
  const rule = { ...TEAM_RULE, requester: { users: ['dev-1'] }, allowUnstatedDuration: true };
  const cli = await createOperator(plane.folder, { main: plane.product }, { csrApprovals: [rule] });

  expect((await cli.run('plan')).results).toMatchObject([
    { name: 'good', reason: 'AwaitingApproval' },
    { name: 'miss', reason: 'UsageNotAllowed' },
  ]);

  await cli.succeed('reconcile');

  const status = { conditions: [{ type: 'Approved', reason: 'AutoApproved' }] };
  expect(await plane.admin.get(`${CSRS}/good`)).toMatchObject({ metadata, status });
  expect((await plane.admin.get(`${CSRS}/miss`)).status).toEqual({});
});
