import { X509Certificate } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { toPem } from '../../../lib/pki/pem.js';
import { KINDS } from '../../../lib/servers/kinds.js';
import { type CertificateStatus, renewalOf } from '../../../lib/servers/renewal.js';
import { MemoryCluster } from '../../support/memory-api.js';
import { DAY, makeCa, makeSelfSigned } from '../../support/pki.js';
import {
  HOST,
  scanned,
  SERVICE,
  type Sketch,
  sketched,
} from '../../support/webhook/observations.js';

const labelled = (key: string, value = 'x') => ({ labels: { [key]: value } });
const annotated = (key: string, value = 'x') => ({ annotations: { [key]: value } });
const HELM = labelled('app.kubernetes.io/managed-by', 'Helm');
const ISSUED = annotated('cert-manager.io/certificate-name');
const INJECTED = annotated('cert-manager.io/inject-ca-from', 'shop/serving');
const PAUSED = annotated('certrotor/paused', 'true');
const UNREAD = { certificate: { id: 'shop/serving', kind: 'unread' } } as const;
const SELF_NAMED = { subject: 'CN=shop-ca', names: ['shop-ca'] };
const ROTATOR: Sketch = { ca: SELF_NAMED, caKey: { at: 'usual' } };

/** The library that makes the tests' certificates replaces a serial number of 0. */
async function caWithSerialZero(): Promise<string> {
  const { raw } = new X509Certificate((await makeCa({ ...SELF_NAMED, serial: '01' })).cert);
  const der = raw.toString('hex').replace('a003020102020101', 'a003020102020100');
  return toPem('CERTIFICATE', Buffer.from(der, 'hex'));
}

/** As the cluster's managed fields tell it. */
async function writtenBy(manager: string, fields: object): Promise<Sketch> {
  const cluster = new MemoryCluster();
  cluster.put('apiservices', {
    metadata: { name: 'a', managedFields: [{ manager, fieldsV1: { 'f:spec': fields } }] },
    spec: { service: SERVICE },
  });
  const { writer, isInjected } = (await KINDS.APIService.get(cluster.api(), 'a'))!.clients[0]!;
  return { secret: false, target: HELM, entry: { writer, isInjected } };
}

describe('the owner', async () => {
  it.for<[string, Sketch]>([
    ['cert-manager', { secret: { ...ISSUED, ...HELM } }],
    ['cert-manager?', { secret: false, target: { ...INJECTED, ...HELM } }],
    ["OpenShift's service CA", { secret: annotated('service.beta.openshift.io/expiry') }],
    ["OpenShift's service CA?", { target: annotated('service.beta.openshift.io/inject-cabundle') }],
    ['OLM', { secret: annotated('olmcahash') }],
    ['OLM?', { secret: false, target: labelled('olm.owner') }],
    ['certrotor?', { hasRecord: true, target: labelled('olm.owner') }],
    ['cert-manager', { hasRecord: true, secret: ISSUED }],
    ['Knative?', { ca: { subject: 'O=knative.dev' } }],
    ['GKE?', { target: annotated('components.gke.io/component-name') }],
    ['EKS?', { target: labelled('eks.amazonaws.com/component') }],
    ['AKS?', { target: labelled('kubernetes.azure.com/managedby', 'aks') }],
    ['cert-controller?', { ...ROTATOR, secret: HELM }],
    ['cert-controller?', { secret: false, entry: { pem: await caWithSerialZero() } }],
    ['a kube-webhook-certgen Job?', { secret: false, target: HELM, ca: { subject: 'O=nil1' } }],
    ['Cluster db?', { secret: { ownerReferences: [{ kind: 'Cluster', name: 'db' }] } }],
    ['an operator?', { caKey: { at: 'secret', name: 'ca' } }],
    ['pilot-discovery?', await writtenBy('pilot-discovery', { 'f:caBundle': {} })],
    ['Helm?', await writtenBy('deployer', { 'f:caBundle': {}, 'f:service': {} })],
    ['Helm?', { secret: HELM }],
    ['unknown', { target: HELM }],
    ['unknown', { ca: SELF_NAMED }],
    ['unknown', { target: annotated('service.beta.openshift.io/inject-cabundle', 'false') }],
  ])('%# is %s, where a question mark stands for an inference', async ([expected, sketch]) => {
    const { name, inferred } = (await sketched(sketch)).keeper.owner;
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
      { leaf: young, secret: ISSUED, keeper: UNREAD },
      'Healthy automatic',
    ],
    ["of cert-manager's, late", { leaf: late, secret: ISSUED, keeper: UNREAD }, 'Due overdue'],
    [
      "of the CA above cert-manager's leaf",
      { ca: young, secret: ISSUED, keeper: UNREAD },
      'Due unknown',
    ],
    [
      'of an injected CA',
      { ca: young, secret: false, target: INJECTED, keeper: UNREAD },
      'Due unknown',
    ],
    [
      'of an injected leaf that is its own CA',
      { entry: { pem: selfSigned.cert }, secret: false, target: INJECTED, keeper: UNREAD },
      'Unknown automatic',
    ],
    [
      'that cert-manager did not issue',
      { leaf: young, target: INJECTED, keeper: UNREAD },
      'Due unknown',
    ],
    ['whose CA cert-manager only copies', { leaf: young, target: copied }, 'Due unknown'],
    ['that cert-controller would have renewed', { ...ROTATOR, leaf: young }, 'Due overdue'],
    [
      "of OLM's, which waits for the last day",
      { leaf: late, secret: annotated('olmcahash') },
      'Healthy automatic',
    ],
    ["of certrotor's", { leaf: young, hasRecord: true }, 'Healthy automatic'],
    ["of certrotor's, late", { leaf: late, hasRecord: true }, 'Due overdue'],
    ["of certrotor's, paused", { leaf: young, hasRecord: true, secret: PAUSED }, 'Due none'],
    ["of an operator's", { leaf: young, secret: labelled('a/managed-by') }, 'Due unknown'],
  ])('%s', async ([, sketch, expected]) => {
    const { state, server } = await scanned(sketch);
    expect(`${state} ${server.renewal.status}`).toBe(expected);
  });

  it('is Due if its owner is not in the cluster', async () => {
    const sketch = { leaf: young, secret: annotated('olmcahash'), keeper: { isAbsent: true } };
    expect(await scanned(sketch)).toMatchObject({
      state: 'Due',
      server: { renewal: { status: 'none', inferred: true } },
    });
  });

  it('is told of when it is one of several CAs, and the leaf is unseen', async () => {
    const pem = (await makeCa(young)).cert + (await makeCa()).cert;
    const { state, server, notAfter = 0 } = await scanned({ secret: false, entry: { pem } });
    expect([state, notAfter > Date.now() + 99 * DAY]).toEqual(['Unknown', true]);
    expect(server.unseen.at(-1)).toContain('whether it is from a CA that expires at');
  });
});

describe("the renewal of cert-manager's leaf", async () => {
  const { keeper } = await sketched({ secret: ISSUED });
  const [certificate] = keeper.clues.chain;
  const { notBefore, notAfter } = certificate!;
  const expiry = { role: 'leaf', notBefore, notAfter, certificate } as const;
  const now = Date.now();
  const found = {
    ...({ id: 'shop/serving', kind: 'found' } as const),
    ...{ notBefore, notAfter, renewalTime: now + DAY, isFailing: false },
  };

  it.for<[string, string, CertificateStatus]>([
    ['automatic', 'has a time for it', found],
    ['overdue', 'is past that time', { ...found, renewalTime: now - DAY }],
    ['overdue', 'reports a failure', { ...found, isFailing: true }],
    ['unknown', 'is about another leaf', { ...found, notAfter: notAfter + DAY }],
    ['none', 'is gone', { id: 'shop/serving', kind: 'absent' }],
  ])('is %s if the Certificate %s', ([status, , certificate]) => {
    expect(renewalOf({ ...keeper, certificate }, expiry, now).status).toBe(status);
  });

  it('is unknown for a pod that serves another leaf than the Secret holds', async () => {
    const served = { ...expiry, certificate: (await sketched()).keeper.clues.chain[0] };
    expect(renewalOf({ ...keeper, certificate: found }, served, now).status).toBe('unknown');
  });
});
