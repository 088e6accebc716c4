import { X509Certificate } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { toPem } from '../../../../lib/pki/pem.js';
import { DAY, makeCa, makeSelfSigned } from '../../../support/pki.js';
import { HOST, scanned, type Sketch } from '../../../support/webhook/observations.js';

const labelled = (key: string, value = 'x') => ({ labels: { [key]: value } });
const annotated = (key: string, value = 'x') => ({ annotations: { [key]: value } });
const HELM = labelled('app.kubernetes.io/managed-by', 'Helm');
const ISSUED = annotated('cert-manager.io/certificate-name');
const INJECTED = annotated('cert-manager.io/inject-ca-from', 'shop/serving');
const UNREAD = { certificate: { id: 'shop/serving', kind: 'unread' } } as const;
const SELF_NAMED = { subject: 'CN=shop-ca', names: ['shop-ca'] };
const ROTATOR: Sketch = { ca: SELF_NAMED, facts: { caKey: { at: 'usual' } } };

/** The library that makes the tests' certificates replaces a serial number of 0. */
async function caWithSerialZero(): Promise<string> {
  const { raw } = new X509Certificate((await makeCa({ ...SELF_NAMED, serial: '01' })).cert);
  const der = raw.toString('hex').replace('a003020102020101', 'a003020102020100');
  return toPem('CERTIFICATE', Buffer.from(der, 'hex'));
}

function writtenBy(name: string, fieldsV1: object): Sketch {
  const target = { ...HELM, managedFields: [{ manager: name, fieldsV1 }] };
  return { secret: false, target, entry: { writer: { name, guessed: false } } };
}

describe('the owner', async () => {
  it.for<[string, Sketch]>([
    ['cert-manager', { secret: { ...ISSUED, ...HELM } }],
    ['cert-manager?', { secret: false, target: { ...INJECTED, ...HELM } }],
    ["OpenShift's service CA", { secret: annotated('service.beta.openshift.io/expiry') }],
    ["OpenShift's service CA?", { target: annotated('service.beta.openshift.io/inject-cabundle') }],
    ['OLM', { secret: annotated('olmcahash') }],
    ['OLM?', { secret: false, target: labelled('olm.owner') }],
    ['GKE?', { target: annotated('components.gke.io/component-name') }],
    ['EKS?', { target: labelled('eks.amazonaws.com/component') }],
    ['AKS?', { target: labelled('kubernetes.azure.com/managedby', 'aks') }],
    ['cert-controller?', { ...ROTATOR, secret: HELM }],
    ['cert-controller?', { secret: false, entry: { pem: await caWithSerialZero() } }],
    ['a kube-webhook-certgen Job?', { secret: false, target: HELM, ca: { subject: 'O=nil1' } }],
    ['Cluster db?', { secret: { ownerReferences: [{ kind: 'Cluster', name: 'db' }] } }],
    ['an operator?', { facts: { caKey: { at: 'secret', name: 'ca' } } }],
    ['pilot-discovery?', writtenBy('pilot-discovery', { 'f:caBundle': {} })],
    ['Helm?', writtenBy('deployer', { 'f:caBundle': {}, 'f:service': {} })],
    ['Helm?', { secret: HELM }],
    ['unknown', { target: HELM }],
    ['unknown', { ca: SELF_NAMED }],
    ['unknown', { target: annotated('service.beta.openshift.io/inject-cabundle', 'false') }],
  ])('%# is %s, where a question mark stands for an inference', async ([expected, sketch]) => {
    const { name, inferred } = (await scanned(sketch)).server.owner;
    expect(name + (inferred ? '?' : '')).toBe(expected);
  });
});

describe('an expiry within the window', async () => {
  const [young, late] = [{ days: [-1, 20] }, { days: [-80, 10] }] as const;
  const selfSigned = await makeSelfSigned({ names: [HOST], ...young });
  const copied = annotated('cert-manager.io/inject-ca-from-secret');

  it.for<[string, Sketch, string]>([
    ['with no owner', { leaf: young }, 'Due unknown'],
    ["of Helm's", { leaf: young, secret: HELM }, 'Due none'],
    [
      "of cert-manager's, on time",
      { leaf: young, secret: ISSUED, more: UNREAD },
      'Healthy automatic',
    ],
    ["of cert-manager's, late", { leaf: late, secret: ISSUED, more: UNREAD }, 'Due overdue'],
    [
      "of the CA above cert-manager's leaf",
      { ca: young, secret: ISSUED, more: UNREAD },
      'Due unknown',
    ],
    [
      'of an injected CA',
      { ca: young, secret: false, target: INJECTED, more: UNREAD },
      'Due unknown',
    ],
    [
      'of an injected leaf that is its own CA',
      { entry: { pem: selfSigned.cert }, secret: false, target: INJECTED, more: UNREAD },
      'Skipped automatic',
    ],
    [
      'that cert-manager did not issue',
      { leaf: young, target: INJECTED, more: UNREAD },
      'Due unknown',
    ],
    ['whose CA cert-manager only copies', { leaf: young, target: copied }, 'Due unknown'],
    ['that cert-controller would have renewed', { ...ROTATOR, leaf: young }, 'Due overdue'],
    [
      "of OLM's, which waits for the last day",
      { leaf: late, secret: annotated('olmcahash') },
      'Healthy automatic',
    ],
    ["of an operator's", { leaf: young, secret: labelled('a/managed-by') }, 'Due unknown'],
  ])('%s', async ([, sketch, expected]) => {
    const { state, server } = await scanned(sketch);
    expect(`${state} ${server.renewal.status}`).toBe(expected);
  });

  it('is Due if its owner is not in the cluster', async () => {
    const sketch = { leaf: young, secret: annotated('olmcahash') };
    expect(await scanned(sketch, { absent: new Set(['olm']) })).toMatchObject({
      state: 'Due',
      server: { renewal: { status: 'none', inferred: true } },
    });
  });

  it('is told of when it is one of several CAs, and the leaf is unseen', async () => {
    const pem = (await makeCa(young)).cert + (await makeCa()).cert;
    const { state, server, notAfter = 0 } = await scanned({ secret: false, entry: { pem } });
    expect([state, notAfter > Date.now() + 99 * DAY]).toEqual(['Skipped', true]);
    expect(server.unseen[1]).toContain('whether it is from a CA that expires at');
  });
});
