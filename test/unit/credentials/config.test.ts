import { expect, test } from 'vitest';
import { resolveSources, sourceKeys } from '../../../lib/config/sources.js';
import { hubPermissions, memberPermissions } from '../../../lib/credentials/permissions.js';
import { DAY } from '../../../lib/util/time.js';

const load = (...entries: object[]) =>
  resolveSources({ clusters: sourceKeys.clusters.parse(entries) }, (path) => path).clusters ?? [];
const secrets = { namespace: 'fleet' };

test('renew: {} takes the defaults on each source that can be written', () => {
  const entries = [{ kubeconfig: 'k' }, { secrets }, { awsSecretsManager: { prefix: 'p' } }];
  const renew = { renewBefore: { fraction: 0.33 }, duration: 90 * DAY, approve: true };
  expect(load(...entries.map((each) => ({ ...each, renew: {} })))).toMatchObject(
    entries.map(() => ({ renew })),
  );
});

test.each([
  [{ argocd: {}, renew: {} }, 'Argo CD owns'],
  [{ clusterApi: secrets, renew: {} }, 'Cluster API owns'],
  [{ secrets, renew: true }, 'write renew: {}'],
  [{ secrets, renew: { renewBefore: '90d' } }, 'shorter than duration'],
  [{ secrets, renew: { duration: '5m' } }, 'too short'],
])('%j is refused', (entry, message) => {
  expect(() => load(entry)).toThrow(message);
});

test('permissions come only with renew, and the right to approve only with approve', () => {
  const sources = load({ secrets }, { secrets, renew: { approve: false } }, { secrets, renew: {} });
  const verbs = sources.map((source) =>
    [...hubPermissions(source), ...memberPermissions(source, { kind: 'User', name: 'u' })]
      .map(({ verb }) => verb)
      .join(' '),
  );
  expect(verbs).toEqual(['', 'get patch get create', 'get patch get create patch update approve']);
});
