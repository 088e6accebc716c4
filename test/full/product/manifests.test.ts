import { appendFile, cp, mkdtemp, readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { beforeAll, describe, expect } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { once } from '../../../lib/util/memo.js';
import { runCli } from '../../support/cli.js';
import { createClient, type Json } from '../../support/cluster/client.js';
import { writeKubeconfig } from '../../support/cluster/kubeconfig.js';
import { accountAccess, applyManifest } from '../../support/cluster/rbac.js';
import { eventually } from '../../support/eventually.js';
import { createOperator } from '../../support/operator.js';
import { ROOT } from '../../support/programs/cache.js';
import { createHelm } from '../../support/programs/helm.js';
import { obtainKubectl } from '../../support/programs/kubectl.js';
import { installKnativeCrds } from '../../support/knative.js';
import { expectNewPodToWork, useCluster } from '../../support/scenario.js';
import { install, type Install } from '../../support/webhook/install.js';
import { CRDS } from '../../support/webhook/targets.js';

const { plane, admin, test } = await useCluster();
const SINK = '--cluster main --sink https://127.0.0.1/';

const documents = (text: string): Json[] => parseAllDocuments(text).map((each) => each.toJS());
const isKnative = ({ apiVersion }: Json) => apiVersion.includes('knative.dev');

async function printed(shop: Install, flags: string, settings = {}): Promise<Json[]> {
  const certificates = [{ ...shop.certificate, ...settings }];
  const { folder } = await createOperator(plane.folder, { main: plane.product }, { certificates });
  const args = `manifests --name ${shop.namespace} --namespace default ${flags}`.trim().split(' ');
  const { code, stdout, stderr } = await runCli(args, { folder });
  expect(code, stderr).toBe(0);
  return documents(stdout);
}

async function applyAll(manifests: Json[]): Promise<void> {
  for (const manifest of manifests) {
    const { status, body } = await applyManifest(admin, manifest);
    expect(status, `${manifest.kind}: ${body.message}`).toBeLessThan(300);
  }
}

/** Applies the printed RBAC, and acts as one of its service accounts once that is in force. */
async function account(shop: Install, flags = '', settings = {}, name = shop.namespace) {
  await applyAll((await printed(shop, flags, settings)).filter((each) => !isKnative(each)));
  const access = await accountAccess(plane, 'default', name);
  const client = createClient(access);
  await eventually('the cluster role is in force', () => client.get(CRDS));
  await eventually('the role is in force', () => client.get(shop.secretPath));
  const certificates = [{ ...shop.certificate, ...settings }];
  const status = async (method: string, path: string) => {
    const body = { POST: { metadata: { name: 'new' } }, PATCH: {}, PUT: {} }[method];
    const type = method === 'PATCH' ? 'application/merge-patch+json' : undefined;
    return (await client.send(method, path, body, type)).status;
  };
  return {
    status,
    secrets: `/api/v1/namespaces/${shop.namespace}/secrets`,
    cli: await createOperator(plane.folder, { main: access }, { certificates }),
  };
}

describe('a cluster that is in no source, and has no product yet', () => {
  async function newCluster(name: string) {
    const [kubectl, helm] = await Promise.all([obtainKubectl(), createHelm(plane)]);
    const certificate = (namespace: string, clusterSelector: string) => ({
      name: namespace,
      secret: `${namespace}/tls`,
      service: `${namespace}/webhook`,
      clusterSelector,
    });
    const certificates = [certificate(name, 'env=prod'), certificate('elsewhere', 'env=dev')];
    const settings = { clusters: [{ argocd: {} }], certificates, requestTimeout: '60s' };
    const { folder } = await createOperator(plane.folder, {}, settings);
    const KUBECONFIG = await writeKubeconfig(join(folder, 'admin'), {
      other: { ...plane.adminAccess, server: 'https://127.0.0.1:1' },
      new: plane.adminAccess,
    });
    const file = join(folder, 'rbac.yaml');
    async function manifests(flags: string) {
      const line = `manifests --name ${name} --cluster new --labels env=prod --context new ${flags}`;
      const exit = await runCli(line.split(' '), { folder, env: { KUBECONFIG } });
      await writeFile(file, exit.stdout);
      return exit;
    }
    const withOutput = (verb: string) => kubectl(KUBECONFIG, '--context', 'new', verb, '-f', file);
    return { helm, manifests, withOutput };
  }
  const namespace = (name: string) => admin.send('GET', `/api/v1/namespaces/${name}`);

  test('gets its namespaces, which helm installs into and a delete leaves alone', async () => {
    const { helm, manifests, withOutput } = await newCluster('late');
    await manifests('--namespace late-accounts --create-namespaces');
    expect(await withOutput('apply')).toMatch(/^rolebinding\S+ created/m);
    const { labels } = (await namespace('late')).body.metadata;
    expect(labels).toEqual({ 'kubernetes.io/metadata.name': 'late' });
    expect((await namespace('elsewhere')).status).toBe(404);

    await helm.run('install late ./late --namespace late --create-namespace');
    expect(await withOutput('delete')).toContain('serviceaccount "late" deleted');
    expect((await namespace('late')).body.status.phase).toBe('Active');
  });

  test('can leave a namespace to the chart that owns it', async () => {
    const { helm, manifests, withOutput } = await newCluster('owned');
    expect(await manifests('--namespace absent')).toMatchObject({ code: 2, stdout: '' });
    expect((await manifests('--namespace default')).stderr).toContain(
      'left out the namespace owned',
    );
    expect(await withOutput('apply')).not.toMatch(/^rolebinding/m);

    await helm.run('install owned ./late --namespace default', { ownNamespace: 'owned' });
    await manifests('--namespace default');
    expect(await withOutput('apply')).toMatch(/^rolebinding\S+ created/m);
  });
});

describe('the printed RBAC', () => {
  test('suffices for a CA rotation over every kind found by service, with its Events', async ({
    onTestFinished,
  }) => {
    const shop = await install(plane, { targets: ['validating', 'mutating', 'crd', 'apiservice'] });
    onTestFinished(shop.remove);
    const { cli } = await account(shop);

    await cli.succeed('rotate shop --ca');
    await cli.settle();

    expect((await shop.stored()).cert).not.toBe(shop.original.leaf.cert);
    await expectNewPodToWork(shop);
    expect((await admin.get(`/api/v1/namespaces/${shop.namespace}/events`)).items).not.toEqual([]);
  });

  test('denies other Secrets, unlisted targets, and if told deletion and watches', async ({
    scenario,
  }) => {
    const { shop } = await scenario();
    const [listed, unlisted] = [shop.target('validating').path, shop.target('mutating').path];
    const targets = [`validatingwebhookconfiguration/${shop.namespace}`];
    const { status, secrets } = await account(shop, '--no-watch --no-cleanup', { targets });

    expect(await status('PATCH', listed)).toBe(200);
    expect(await status('PATCH', shop.secretPath)).toBe(200);
    for (const [method, path] of [
      ['GET', `${secrets}/other`],
      ['PATCH', `${secrets}/other`],
      ['GET', secrets],
      ['GET', `${secrets}?fieldSelector=metadata.name=tls`],
      ['GET', '/api/v1/namespaces/default/secrets/tls'],
      ['POST', '/api/v1/namespaces/default/secrets'],
      ['DELETE', shop.secretPath],
      ['PATCH', unlisted],
      ['PUT', listed],
      ['DELETE', listed],
      ['GET', `${CRDS}?watch=true&timeoutSeconds=1`],
      ['GET', '/api/v1/namespaces/default'],
    ])
      expect(await status(method, path), `${method} ${path}`).toBe(403);
  });

  test('lets a monitor give its verdict and write nothing', async ({ scenario }) => {
    const { shop } = await scenario();
    const { status, secrets, cli } = await account(shop, '', { mode: 'monitor' });

    expect((await cli.succeed('reconcile')).result?.state).toBe('Healthy');
    expect(await status('PATCH', shop.secretPath)).toBe(403);
    expect(await status('POST', secrets)).toBe(403);
    expect(await status('PATCH', shop.target('validating').path)).toBe(403);
  });

  test('with --watch, lists the configured Secrets by name and no other', async ({ scenario }) => {
    const { shop } = await scenario();
    const { status, secrets } = await account(shop, '--watch');

    expect(await status('GET', `${secrets}?fieldSelector=metadata.name=tls-certrotor`)).toBe(200);
    expect(await status('GET', `${secrets}?fieldSelector=metadata.name=other`)).toBe(403);
    expect(await status('GET', secrets)).toBe(403);
  });

  test("lets Knative's adapter read in the configured namespaces only", async ({ scenario }) => {
    const { shop } = await scenario();
    const { status, secrets } = await account(shop, SINK, {}, `${shop.namespace}-source`);

    expect(await status('GET', secrets)).toBe(200);
    expect(await status('GET', '/api/v1/namespaces/default/secrets')).toBe(403);
    expect(await status('PATCH', shop.secretPath)).toBe(403);
  });
});

/** Knative leaves several specs open to any field, for its own webhook to judge. Here none is. */
function closeObjects(_key: unknown, schema: Json): Json {
  if (schema?.properties) delete schema['x-kubernetes-preserve-unknown-fields'];
  return schema;
}

async function shipped(): Promise<Json[]> {
  const infra = join(ROOT, 'infra');
  const files = (await readdir(infra, { recursive: true })).filter((file) =>
    /^(base|cronjob|knative)\/(?!kustomization|certrotor\.yaml).*\.yaml$/.test(file),
  );
  const texts = await Promise.all(files.sort().map((file) => readFile(join(infra, file), 'utf8')));
  return texts.flatMap(documents);
}

describe('infra/', () => {
  beforeAll(async () => applyAll((await shipped()).filter((each) => !isKnative(each))));

  test('its pods meet the restricted Pod Security Standard, and one that runs as root does not', async () => {
    const pods = '/api/v1/namespaces/certrotor/pods?dryRun=All&fieldValidation=Strict';
    const send = (spec: Json) => admin.send('POST', pods, { metadata: { name: 'trial' }, spec });
    const all = await shipped();
    const job = all.find(({ kind }) => kind === 'CronJob').spec.jobTemplate.spec.template.spec;
    const { containers, volumes, serviceAccountName } = all.find(({ kind }) => kind === 'Service')
      .spec.template.spec;
    // Knative gives each probe its port.
    for (const probe of ['readinessProbe', 'livenessProbe'])
      containers[0][probe].httpGet.port = 8080;

    for (const spec of [job, { containers, volumes, serviceAccountName }]) {
      const { status, body } = await send(spec);
      expect(status, body.message).toBe(201);
    }
    job.containers[0].securityContext.runAsNonRoot = false;
    expect((await send(job)).body.message).toContain('violates PodSecurity');
  });

  test("the CronJob's runs are told its schedule, whether that is edited or patched", async () => {
    const kubectl = await obtainKubectl();
    const folder = await mkdtemp(join(plane.folder, 'kustomize-'));
    for (const name of ['base', 'cronjob'])
      await cp(join(ROOT, 'infra', name), join(folder, name), { recursive: true });
    async function expectSchedule(schedule: string): Promise<void> {
      const built = await kubectl(join(folder, 'none'), 'kustomize', join(folder, 'cronjob'));
      const { spec } = documents(built).find(({ kind }) => kind === 'CronJob');
      const [{ args }] = spec.jobTemplate.spec.template.spec.containers;
      expect([spec.schedule, args]).toEqual([schedule, ['reconcile', '--schedule', schedule]]);
    }

    const file = join(folder, 'cronjob/cronjob.yaml');
    await writeFile(file, (await readFile(file, 'utf8')).replace('*/5 *', '*/7 *'));
    await expectSchedule('*/7 * * * *');

    const patch = JSON.stringify([{ op: 'replace', path: '/spec/schedule', value: '@hourly' }]);
    const patches = JSON.stringify([{ target: { kind: 'CronJob' }, patch }]);
    await appendFile(join(folder, 'cronjob/kustomization.yaml'), `patches: ${patches}\n`);
    await expectSchedule('@hourly');
  });

  describe("under Knative's CRDs", () => {
    const installCrds = once(() => installKnativeCrds(admin, closeObjects));

    test('every shipped and printed manifest passes strict validation', async ({ scenario }) => {
      await installCrds();
      const all = [...(await shipped()), ...(await printed((await scenario()).shop, SINK))];

      await applyAll(all);

      expect(new Set(all.filter(isKnative).map(({ kind }) => kind))).toEqual(
        new Set(['Service', 'PingSource', 'Broker', 'Trigger', 'ApiServerSource']),
      );
    });

    test('a misspelt field is refused in each', async ({ scenario }) => {
      await installCrds();
      const all = [...(await shipped()), ...(await printed((await scenario()).shop, SINK))];
      const typos: Record<string, [string, string]> = {
        Service: ['"volumeMounts"', '"volumeMount"'],
        PingSource: ['"schedule"', '"shedule"'],
        Broker: ['"delivery"', '"delivry"'],
        Trigger: ['"attributes"', '"atributes"'],
        ApiServerSource: ['"ceOverrides"', '"ceOverides"'],
      };

      for (const [kind, [right, wrong]] of Object.entries(typos)) {
        const manifest = all.find((each) => each.kind === kind);
        const misspelt = JSON.parse(JSON.stringify(manifest).replace(right, wrong));
        const { status, body } = await applyManifest(admin, misspelt);
        expect(status, manifest.kind).toBeGreaterThanOrEqual(400);
        expect(body.message).toContain(JSON.parse(wrong));
      }
    });
  });
});
