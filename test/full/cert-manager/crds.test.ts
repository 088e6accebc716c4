// The manual's own commands, run by real kubectl and helm on a chart in the shape of cert-manager's.
import { execFile } from 'node:child_process';
import { mkdir, mkdtemp, writeFile } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, afterEach, expect, test } from 'vitest';
import { CLI, runCli } from '../../support/cli.js';
import { API } from '../../support/cert-manager.js';
import { startControlPlane } from '../../support/cluster/control-plane.js';
import { writeKubeconfig } from '../../support/cluster/kubeconfig.js';
import { eventually } from '../../support/eventually.js';
import { helmBin } from '../../support/programs/helm.js';
import { kubectlBin } from '../../support/programs/kubectl.js';
import { CRDS } from '../../support/webhook/targets.js';
import { PAGES, read, scriptsIn, sectionAt } from '../../unit/docs/manual.js';

const plane = await startControlPlane();
afterAll(() => plane.stop());
const { admin } = plane;
const folder = await mkdtemp(join(plane.folder, 'crds-'));
const kubectl = await kubectlBin();
const KUBECONFIG = await writeKubeconfig(join(folder, 'admin'), { 'prod-1': plane.adminAccess });

async function shell(script: string, helm?: string) {
  const PATH = [await helmBin(helm), kubectl, process.env.PATH].join(delimiter);
  const certrotor = `certrotor() { '${process.execPath}' '${CLI}' "$@"; }`;
  return promisify(execFile)('bash', ['--norc', '-ec', `${certrotor}\n${script}`], {
    cwd: folder,
    env: { PATH, HOME: folder, KUBECONFIG },
  });
}

const definition = (kind: string, scope = 'Namespaced') => `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ${kind.toLowerCase()}s.cert-manager.io
  {{- if .Values.crds.keep }}
  annotations:
    helm.sh/resource-policy: keep
  {{- end }}
  labels:
    app.kubernetes.io/name: cert-manager
spec:
  group: cert-manager.io
  scope: ${scope}
  names: { kind: ${kind}, plural: ${kind.toLowerCase()}s }
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          { type: object, description: Theirs, x-kubernetes-preserve-unknown-fields: true }
`;
await mkdir(join(folder, 'chart/templates'), { recursive: true });
for (const [name, text] of Object.entries({
  'Chart.yaml': 'apiVersion: v2\nname: cert-manager\nversion: 1.0.0\n',
  'values.yaml': 'crds: { keep: true }\n',
  'templates/crds.yaml':
    definition('Certificate') + definition('Issuer') + definition('ClusterIssuer', 'Cluster'),
}))
  await writeFile(join(folder, 'chart', name), text);

const documented = (link: string) => scriptsIn(sectionAt(link))[0] ?? 'exit 1';
const HAND_BACK = documented('docs/cert-manager.md#go-back-to-cert-manager').replace(
  /oci:\S+/,
  './chart',
);
const INSTALL = 'helm install cert-manager ./chart -n cert-manager --create-namespace';
const CERTIFICATE = `${API}/namespaces/default/certificates/shop`;

const help = (await runCli(['manifests', '--help'], { folder })).stdout;
const sources = [...PAGES, 'lib/certificates/sources/cert-manager/source.ts'];
const applying = [...sources.map(read), help].flatMap(
  (text) => text.match(/certrotor manifests --cert-manager-crds.*?\|\s+kubectl .*?-f -/g) ?? [],
);
const APPLY = documented('docs/cert-manager.md#without-enroll').trim();

const specs = async () => (await admin.get(CRDS)).items.map(({ spec }) => spec);
const createCertificate = () =>
  eventually('Certificates are served', () =>
    admin.create(`${API}/namespaces/default/certificates`, {
      apiVersion: 'cert-manager.io/v1',
      kind: 'Certificate',
      metadata: { name: 'shop' },
      spec: { secretName: 'tls', issuerRef: { name: 'own' } },
    }),
  );

afterEach(async () => {
  await shell(`helm uninstall cert-manager -n cert-manager --ignore-not-found
    kubectl delete crd --all`);
});

test('the manual, the help and the result give one command, which can be repeated', async () => {
  expect(applying).toEqual([APPLY, APPLY, APPLY]);
  await shell(`${APPLY}\n${APPLY}`);
  expect(await specs()).toHaveLength(3);
});

test.for([
  [INSTALL, undefined],
  [INSTALL, '3.18'],
  ['helm template ./chart | kubectl apply -f -', undefined],
  ['helm template ./chart | kubectl apply --server-side -f -', undefined],
])('that command changes no CRD that came from "%s" (helm %s)', async ([install = '', helm]) => {
  await shell(install, helm);
  const before = await specs();
  await expect(shell(APPLY)).rejects.toThrow('conflict');
  expect([before.length, await specs()]).toEqual([3, before]);
});

test.for([
  [undefined, HAND_BACK],
  ['3.18', HAND_BACK.replace('--force-conflicts', '')],
])(
  'handing back with helm %s replaces the CRDs and keeps a Certificate',
  async ([helm, command = '']) => {
    await shell(APPLY);
    const { metadata } = await createCertificate();
    await expect(shell(INSTALL, helm)).rejects.toThrow('invalid ownership');
    await shell(command, helm);
    expect(JSON.stringify(await specs()).match(/Theirs/g)).toHaveLength(3);
    expect((await admin.get(CERTIFICATE)).metadata.uid).toBe(metadata.uid);
    await expect(shell(APPLY)).rejects.toThrow('conflict');
  },
);

test('taking over uninstalls a release only once it keeps its CRDs', async () => {
  const takeOver = documented('docs/cert-manager.md#replace-cert-manager');
  await shell(`${INSTALL} --set crds.keep=false`);
  await createCertificate();
  await expect(shell(takeOver)).rejects.toMatchObject({ stdout: 'This would delete the CRDs\n' });

  await shell('helm upgrade cert-manager ./chart -n cert-manager --set crds.keep=true');
  expect((await shell(takeOver)).stdout).toContain('uninstalled');
  expect((await admin.get(CERTIFICATE)).metadata.deletionTimestamp).toBeUndefined();
});

test('an annotation by hand does not keep the CRDs', async () => {
  await shell(`${INSTALL} --set crds.keep=false
    kubectl annotate crd --all helm.sh/resource-policy=keep
    helm uninstall cert-manager -n cert-manager --wait`);
  expect(await specs()).toEqual([]);
});
