import { describe, expect, it } from 'vitest';
import { hazardsOf } from '../../../lib/inspect/hazards.js';
import { KubeError } from '../../../lib/kube/errors.js';
import type { Admission, LabelSelector, Rule } from '../../../lib/servers/kinds.js';
import { lookAt } from '../../../lib/servers/server.js';
import { createView } from '../../../lib/servers/view.js';
import { foreignPair, Shop } from '../../support/certificates.js';
import { standInRun } from '../../support/fleet.js';
import type { Gate } from '../../support/memory-api.js';

const pair = await foreignPair();
const NAME = 'kubernetes.io/metadata.name';
const ALL = ['its own pods', 'its own Secret', 'kube-system', 'Leases', 'Nodes'];

const on = (resource: string, more: Partial<Rule> = {}) => ({
  rules: [{ apiGroups: ['*'], operations: ['*'], resources: [resource], ...more }],
});
const where = (key: string, operator: string, ...values: string[]): LabelSelector => ({
  matchExpressions: [{ key, operator, values }],
});

/** Unless told otherwise, the webhook is asked about everything. */
async function sentences(webhook: Partial<Admission> & { clientConfig?: object }, gate?: Gate) {
  const shop = new Shop().install(pair).runPod();
  shop.edit('namespaces', 'shop', ({ metadata }) => (metadata.labels = { team: 'shop' }));
  shop.edit('secrets', 'shop/tls', ({ metadata }) => (metadata.labels = { part: 'tls' }));
  shop.edit('validatingwebhookconfigurations', 'shop', ({ webhooks }) =>
    Object.assign(webhooks[0], on('*/*'), webhook),
  );
  const view = createView(standInRun({ api: shop.api(gate), clock: shop.clock }), shop.clock);
  const [destination] = await view.destinations();
  return hazardsOf(view, await lookAt(view, destination!, { probing: 'never', secret: 'search' }));
}

const hazards = async (...given: Parameters<typeof sentences>) =>
  (await sentences(...given)).map((text) => /fails closed on (.*?),/.exec(text)?.[1]);

describe('a webhook that fails closed', () => {
  it.for<[string, Partial<Admission>, string[]]>([
    ['everything', {}, ALL],
    ['new pods', on('pods', { operations: ['CREATE'] }), ['its own pods', 'kube-system']],
    ['changed pods', on('pods', { operations: ['UPDATE'] }), ['kube-system']],
    ['Secrets', on('secrets'), ['its own Secret', 'kube-system']],
    ['Deployments', on('deployments', { apiGroups: ['apps'] }), ['kube-system']],
    ['Leases', on('leases'), ['Leases']],
    ['Nodes', on('nodes'), ['Nodes']],
    ['every status', on('*/status'), ['Nodes']],
    ['exec into pods', on('pods/exec'), []],
    ['deletions', on('*', { operations: ['DELETE'] }), []],
    ['a group of its own', on('*', { apiGroups: ['shop.example'] }), []],
    ['the cluster scope', on('*', { scope: 'Cluster' }), ['Nodes']],
    ['what is namespaced', on('*', { scope: 'Namespaced' }), ALL.slice(0, -1)],
  ])('on %s', async ([, webhook, expected]) => {
    expect(await hazards(webhook)).toEqual(expected);
  });

  it('is named, with a doubt where it has matchConditions', async () => {
    expect(await sentences({ ...on('nodes'), matchConditions: [{}] })).toEqual([
      expect.stringMatching(
        /^validatingwebhookconfiguration\/shop\/a\.shop\.example .*unless its matchConditions/,
      ),
    ]);
  });

  it('has no pods or Secret of its own behind a URL', async () => {
    const clientConfig = { url: 'https://a.test' };
    expect(await hazards({ clientConfig })).toEqual(['kube-system', 'Leases', 'Nodes']);
  });
});

it('a webhook that fails open is no hazard', async () => {
  expect(await hazards({ failurePolicy: 'Ignore' })).toEqual([]);
});

describe('a selector', () => {
  it.for<[string, LabelSelector, string[]]>([
    ['its own namespace', where(NAME, 'NotIn', 'shop'), ['kube-system', 'Leases', 'Nodes']],
    ['kube-system alone', where(NAME, 'NotIn', 'kube-system'), ALL.toSpliced(2, 1)],
    ['a label', where('team', 'DoesNotExist'), ['kube-system', 'Leases', 'Nodes']],
    ['all but its own', { matchLabels: { team: 'shop' } }, [...ALL.slice(0, 2), 'Nodes']],
    ['every namespace', where('checked', 'Exists'), ['Nodes']],
  ])('of namespaces that leaves out %s spares no more', async ([, namespaceSelector, left]) => {
    expect(await hazards({ namespaceSelector })).toEqual(left);
  });

  it("of objects goes by the labels of the server's pods and Secret", async () => {
    const under = (objectSelector: LabelSelector) => hazards({ objectSelector });
    expect(await under(where('app', 'NotIn', 'hook'))).toEqual(ALL.slice(1));
    expect(await under(where('part', 'In', 'tls'))).toEqual(['its own Secret']);
    expect(await under(where('checked', 'Exists'))).toEqual([]);
  });

  it('still spares a namespace by its name where that may not be read', async () => {
    const gate: Gate = async ({ plural }, perform) =>
      plural === 'namespaces' ? Promise.reject(new KubeError('Forbidden', 'no')) : perform();
    const namespaceSelector = where(NAME, 'NotIn', 'shop', 'kube-system', 'kube-node-lease');
    expect(await hazards({ namespaceSelector }, gate)).toEqual(['Nodes']);
  });
});
