import { randomUUID } from 'node:crypto';
import { mkdir, mkdtemp, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { parse } from 'yaml';
import { cleanupPermissions } from '../../../lib/certificates/permissions.js';
import { loadConfig } from '../../../lib/config/load.js';
import { intervalOf, outpaced } from '../../../lib/config/pace.js';
import { withoutCovered } from '../../../lib/job/permission.js';
import { rbacManifests } from '../../../lib/manifests/rbac.js';
import { permissionsFor } from '../../../lib/sweep/jobs.js';
import { runCli } from '../../support/cli.js';
import { decode, type Json } from '../../support/cluster/client.js';
import { startControllers } from '../../support/cluster/controller-manager.js';
import { kubeconfig } from '../../support/cluster/kubeconfig.js';
import { granted } from '../../support/cluster/rbac.js';
import { CONTAINER_PORT } from '../../support/cluster/network.js';
import { eventually } from '../../support/eventually.js';
import { createOperator } from '../../support/operator.js';
import { createHelm, runPod } from '../../support/programs/helm.js';
import { useCluster } from '../../support/scenario.js';
import { startServe } from '../../support/serve.js';
import { startPod } from '../../support/webhook/pod.js';

const { plane, admin, test } = await useCluster();
const helm = await createHelm(plane);

const image = { repository: 'registry.example.com/certrotor' };
const plain = { name: 'shop', secret: 'tls', service: 'hook' };
const hooks = (...certificates: object[]) => ({ image, hooks: { certificates } });
const podOf = (objects: Json[]): Json => objects.find(({ kind }) => kind === 'Job').spec.template;
const cronJobOf = (objects: Json[]): Json => objects.find(({ kind }) => kind === 'CronJob');
const renewalPodOf = (objects: Json[]): Json => cronJobOf(objects).spec.jobTemplate.spec.template;
const renewing = (renewal: object | null, entry: object = plain) => ({
  image,
  hooks: { certificates: [entry], renewal },
});

async function loaded(text: string) {
  const file = join(plane.folder, `${randomUUID()}.yaml`);
  await writeFile(file, text);
  return loadConfig(file);
}
const configOf = (pod: Json) => loaded(pod.metadata.annotations['certrotor/config']);

const ENFORCE = 'pod-security.kubernetes.io/enforce';

function createRestrictedNamespace(name: string) {
  const labels = { [ENFORCE]: 'restricted' };
  return admin.create('/api/v1/namespaces', { metadata: { name, labels } });
}

/** The names of the accounts and roles that a release has. */
async function rightsOf(release: string): Promise<string[]> {
  const roles = ['roles', 'rolebindings', 'clusterroles', 'clusterrolebindings'];
  const lists = await Promise.all(
    [
      '/api/v1/serviceaccounts',
      ...roles.map((plural) => `/apis/rbac.authorization.k8s.io/v1/${plural}`),
    ].map((path) => admin.get(`${path}?labelSelector=app.kubernetes.io/instance=${release}`)),
  );
  return lists.flatMap(({ items }) => items.map(({ metadata }: Json) => metadata.name));
}

const central = (server: object = {}, config: object = {}) => ({
  image,
  server: { enabled: true, config: { certificates: [plain], ...config }, ...server },
});

test('both charts pass strict lint', async () => {
  const server = { enabled: true, config: { certificates: [plain] } };
  expect(await helm.run('lint --strict ./certrotor', { ...hooks(plain), server })).toContain(
    '0 chart(s) failed',
  );
  expect(await helm.run('lint --strict ./example')).toContain('0 chart(s) failed');
});

const listed = {
  name: 'listed',
  secret: 'other/{{ .Release.Name }}-tls',
  service: ['other/a', '{{ .Release.Namespace }}/b'],
  targets: [
    'vwc/{{ .Release.Name }}/one.example.com',
    'MutatingWebhookConfigurations.admissionregistration.k8s.io/m',
    'crd/carts.example.com',
    'apiservice/v1.example.com',
    'provider/p',
  ],
  restart: ['deploy/a', 'statefulset.apps/b', 'ds/c'],
};

test.for([
  ['found targets', [plain]],
  ['listed targets', [listed]],
  ['both', [plain, listed]],
  ['named workloads', [{ ...plain, restart: 'auto', workloads: ['deploy/{{ .Release.Name }}'] }]],
  ['a list and named workloads', [{ ...listed, workloads: ['sts/d'] }]],
  ['named workloads beside all', [plain, { ...listed, secret: 'more' }]],
  ['empty lists', [{ ...plain, restart: [], workloads: [] }]],
  ['no restarts', [{ ...plain, secret: 'other/tls', restart: 'never', workloads: ['ds/a'] }]],
] as const)('the roles equal the computed ones, for %s', async ([, entries]) => {
  const objects = await helm.render(hooks(...entries));
  const { certificates, live } = await configOf(podOf(objects));
  const renewal = await configOf(renewalPodOf(objects));

  for (const [duty, permissions] of Object.entries({
    reconcile: permissionsFor({ certificates, live, watch: false }),
    renewal: permissionsFor({ ...renewal, watch: false }),
    cleanup: withoutCovered(certificates.flatMap(cleanupPermissions)),
  })) {
    const own = objects.filter(({ metadata }) => metadata.name.endsWith(duty));
    expect(granted(own)).toEqual(granted(rbacManifests(duty, [], permissions)));
  }
});

test('a hook restarts only what is listed, and renewal whatever lags', async () => {
  const entries = [undefined, 'auto', 'never', [], ['deploy/{{ .Release.Name }}']].map(
    (restart, index) => ({ name: `c${index}`, secret: `s${index}`, service: `h${index}`, restart }),
  );
  const objects = await helm.render(hooks(...entries));
  async function summary(pod: Json) {
    const { live, certificates } = await configOf(pod);
    return {
      live,
      createSecret: [...new Set(certificates.map(({ createSecret }) => createSecret))],
      restart: certificates.map(({ neverRestarts, restart }) =>
        neverRestarts ? 'never' : (restart[0]?.name ?? 'auto'),
      ),
    };
  }

  expect(await summary(podOf(objects))).toEqual({
    live: false,
    createSecret: ['always'],
    restart: ['never', 'never', 'never', 'never', 'shop'],
  });
  expect(await summary(renewalPodOf(objects))).toEqual({
    live: true,
    createSecret: ['whenInstalled'],
    restart: ['auto', 'auto', 'never', 'auto', 'shop'],
  });
});

test('renewal is on unless it is turned off, also where --reuse-values leaves its keys out', async () => {
  const usual = await helm.render(hooks(plain));
  expect(cronJobOf(usual).spec.schedule).toBe('*/5 * * * *');
  for (const renewal of [null, { enabled: null, schedule: null }])
    expect(await helm.render(renewing(renewal))).toEqual(usual);

  const off = await helm.render(renewing({ enabled: false }));
  expect(off.filter(({ metadata }) => !metadata.annotations?.['helm.sh/hook'])).toEqual([]);
  expect(JSON.stringify(off)).not.toContain('--schedule');
});

test("the label that selects a failed hook's remains selects nothing of renewal", async () => {
  const objects = await helm.render(hooks(plain));
  const selected = objects.filter(
    ({ metadata }) => metadata.labels['app.kubernetes.io/component'] === 'certrotor-hook',
  );
  expect(selected).toEqual(objects.filter(({ metadata }) => metadata.annotations));
  expect(selected).not.toContain(cronJobOf(objects));
});

test.for([
  ['*/5 * * * *', { duration: '10m' }, true],
  ['*/6 * * * *', { duration: '10m' }, false],
  ['*/10 * * * *', { duration: '25m' }, true],
  ['*/11 * * * *', { duration: '25m' }, false],
  ['*/45 * * * *', { duration: '2h' }, false],
  ['7 * * * *', { duration: '3h' }, false],
  ['@hourly', { duration: '4h' }, true],
  ['@hourly', { duration: '3h', renewBefore: '50%' }, true],
  ['@hourly', { duration: '3h', renewBefore: '1h' }, true],
  ['0 3 * * *', { duration: '3d' }, false],
  ['@daily', { renewBefore: '12h' }, false],
  ['@daily', { duration: '1d100h' }, true],
  ['@daily', {}, true],
] as const)(
  'the chart agrees with reconcile on %j and %j',
  async ([schedule, lifetime, keepsUp]) => {
    const entry = { name: 'a', secret: 'a/b', service: 'a/c' };
    const config = { certificates: [entry], defaults: lifetime };
    const lag = outpaced(await loaded(JSON.stringify(config)), intervalOf(schedule));
    expect(lag === undefined).toBe(keepsUp);

    for (const [place, values] of Object.entries({
      'hooks.renewal': renewing({ schedule }, { ...entry, ...lifetime }),
      cronJob: { image, server: { config }, cronJob: { enabled: true, schedule } },
    })) {
      const rendering = helm.render(values);
      if (keepsUp) {
        const objects = await rendering;
        expect(cronJobOf(objects).spec.schedule).toBe(schedule);
        const [{ args }] = renewalPodOf(objects).spec.containers;
        expect(args).toEqual(['reconcile', '--schedule', schedule]);
      } else
        await expect(rendering).rejects.toThrow(`${place}.schedule: "${schedule}" cannot keep up`);
    }
  },
);

test('a certificate that is only monitored asks nothing of the schedule', async () => {
  const certificates = [{ ...plain, duration: '10m', mode: 'monitor' }];
  const cronJob = { enabled: true, schedule: '@daily' };
  const objects = await helm.render({ image, server: { config: { certificates } }, cronJob });
  expect(cronJobOf(objects).spec.schedule).toBe('@daily');
});

test('a slow schedule that the templates cannot judge fails the install', async () => {
  await createRestrictedNamespace('slow');
  const values = renewing({ schedule: '0 0 * * MON' }, { ...plain, duration: '10d' });
  await expect(helm.release('slow', 'install slow ./certrotor', values)).rejects.toThrow(
    /failed pre-install.*--schedule cannot keep up/s,
  );
});

test('a listed workload that the release has yet to make does not fail the install', async () => {
  await createRestrictedNamespace('listing');
  const names = { secret: 'till-tls', service: 'till' };
  const certificates = [{ name: 'till', ...names, restart: ['deployment/till'] }];
  const values = { certrotor: { hooks: { certificates } } };
  const exits = await helm.release('listing', 'install till ./example', values);
  expect(exits.map(({ code }) => code)).toEqual([0, 0]);
  await helm.release('listing', 'uninstall till');
});

test('values stay text', async () => {
  const text = '--x "$(HOME)" \'a\': #b\n---\nkind: Pod';
  const objects = await helm.render({
    ...hooks({ ...plain, name: text }),
    podAnnotations: { text },
  });
  const { metadata, spec } = podOf(objects);

  expect(objects.map(({ kind }) => kind)).not.toContain('Pod');
  expect(metadata.annotations.text).toBe(text);
  expect(JSON.parse(metadata.annotations['certrotor/config']).certificates[0].name).toBe(text);
  expect(spec.containers[0].args).toEqual(['cleanup', '--', text.replace('$', () => '$$')]);
});

test('the central service takes a configuration with only discovery', async () => {
  const objects = await helm.render({
    image,
    server: { enabled: true, config: { discovery: {} } },
  });
  const { data } = objects.find(({ kind }) => kind === 'ConfigMap');
  expect(JSON.parse(data['certrotor.yaml']).discovery).toEqual({});
});

test('the longest release name leaves valid Job names', async () => {
  const jobs = (await helm.render(hooks(plain), 'r'.repeat(53))).filter((o) => o.kind === 'Job');
  expect(jobs.map(({ metadata }) => metadata.name.length <= 63)).toEqual([true, true]);
});

test('long release names leave valid CronJob names, which differ', async () => {
  const names = new Set<string>();
  for (const release of [34, 35, 40, 52, 53].map((length) => 'r'.repeat(length)))
    names.add(cronJobOf(await helm.render(hooks(plain), release)).metadata.name);
  expect([...names].map(({ length }) => length)).toEqual([52, 52, 52, 52, 52]);
});

test.for([
  [hooks({ ...plain, restart: 'always' }), /certificates\/0\/restart/],
  [hooks({ ...plain, workloads: ['pod/a'] }), /certificates\[0\]\.workloads: "pod\/a" must be/],
  [renewing({ shedule: '@daily' }), /renewal.*shedule/],
  [hooks({ ...plain, servcie: 'a' }), /servcie/],
  [hooks({ ...plain, secret: 'a/{{ "" }}' }), /certificates\[0\]\.secret: "a\/" must be/],
  [hooks({ ...plain, targets: ['vwc/'] }), /certificates\[0\]\.targets: "vwc\/" must be/],
  [hooks({ ...plain, issuer: { caSecret: 'a/b' } }), /certificates\[0\]\.issuer: a hook cannot/],
  [{ ...hooks(plain), image: { repository: '' } }, /image\.repository is empty/],
  [central({ extraVolume: [] }), /server.*extraVolume/],
  [central({ env: [{ name: 'A', vaule: 'b' }] }), /server\/env\/0.*vaule/],
  [central({ envFrom: [{ secretRef: { nmae: 'a' } }] }), /server\/envFrom\/0.*nmae/],
  [central({ extraVolumes: [{ name: 'a', emptydir: {} }] }), /extraVolumes\/0.*emptydir/],
  [central({ extraVolumeMounts: [{ name: 'a', mountpath: '/a' }] }), /Mounts\/0.*mountpath/],
  [central({ initContainers: [{ name: 'a', image: 'a', comand: [] }] }), /ers\/0.*comand/],
  [central({ podLabels: { 'azure.workload.identity/use': true } }), /podLabels.*want string/],
  [central({ extraVolumes: [{ name: 'config' }] }), /server\.extraVolumes: .* named "config"/],
  [
    {
      image,
      hooks: { certificates: [plain], extraVolumeMounts: [{ name: 'a', mountPath: '/a' }] },
    },
    /hooks\.extraVolumeMounts\[0\]: there is no volume "a"/,
  ],
  [{ ...central(), shards: 0 }, /shards/],
  [{ ...central({ replicas: 2 }), shards: 2 }, /shards cannot .* server\.replicas/],
  [{ ...central({}, { rollout: { maxClusters: 1 } }), shards: 2 }, /shards cannot .*rollout/],
  [{ ...central({}, { schedule: 'off' }), shards: 2 }, /shards cannot .*schedule/],
  [{ ...central({}, { schedule: false }), shards: 2 }, /shards cannot .*schedule/],
] as const)('bad values are refused with their place: %#', async ([values, message]) => {
  await expect(helm.render(values)).rejects.toThrow(message);
});

test('a parent chart is installed, upgraded and uninstalled', async ({ onTestFinished }) => {
  await createRestrictedNamespace('store');
  const base = '/api/v1/namespaces/store';
  const webhook = '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/shop';
  const secret = async () => (await admin.send('GET', `${base}/secrets/shop-tls`)).body.data;
  const pod = await startPod(async () => {
    const data = await secret();
    return data && { cert: decode(data['tls.crt']), key: decode(data['tls.key']) };
  }, 'never');
  onTestFinished(pod.stop);
  async function admitted(): Promise<boolean> {
    const name = randomUUID();
    await admin.create(`${base}/configmaps?dryRun=All`, { metadata: { name } });
    return pod.reviewed(name).length > 0;
  }
  const values = { port: CONTAINER_PORT };

  const stages: object[] = [];
  await helm.release('store', 'install shop ./example', values, async () => {
    const deployment = await admin.send('GET', '/apis/apps/v1/namespaces/store/deployments/shop');
    stages.push({ secret: Boolean(await secret()), pods: deployment.status === 200 });
    if (stages.length === 1) await pod.restart();
  });
  expect(stages).toEqual([
    { secret: true, pods: false },
    { secret: true, pods: true },
  ]);
  // The stand-in for the product's pod is not restricted, as the hooks' pods must be.
  const enforce = (level: string) =>
    admin.merge(base, { metadata: { labels: { [ENFORCE]: level } } });
  await enforce('baseline');
  await eventually('the pod runs', () =>
    plane.network.run('store', 'shop-0', pod.port, { labels: { app: 'shop' } }).then(() => true),
  );
  await enforce('restricted');
  await eventually('the webhook admits', admitted);
  const first = await secret();

  const admissions: boolean[] = [];
  await helm.release('store', 'upgrade shop ./example', { ...values, image: 'next' }, async () =>
    admissions.push(await admitted()),
  );
  expect(admissions).toEqual([true, true]);
  expect(await secret()).toEqual(first);

  await admin.patch(webhook, [{ op: 'remove', path: '/webhooks/0/clientConfig/caBundle' }]);
  await helm.release('store', 'rollback shop 1');
  expect((await admin.get(webhook)).webhooks[0].clientConfig.caBundle).toBe(first['ca.crt']);
  expect(await secret()).toEqual(first);

  const cronJob = await admin.get(
    '/apis/batch/v1/namespaces/store/cronjobs/shop-certrotor-renewal',
  );
  const renewal = cronJob.spec.jobTemplate.spec.template;
  expect(await runPod(plane, 'store', renewal)).toMatchObject([
    { code: 0, stdout: expect.stringContaining('Healthy') },
  ]);

  // A renewal with the earlier values runs after each hook of an upgrade, and undoes nothing.
  const names = { name: 'webhook', secret: 'shop-tls', service: 'shop' };
  const wider = { hooks: { certificates: [{ ...names, dnsNames: ['shop.example.com'] }] } };
  const leaves: string[] = [];
  async function overlap(): Promise<void> {
    leaves.push((await secret())['tls.crt']);
    expect(await runPod(plane, 'store', renewal)).toMatchObject([{ code: 0 }]);
    leaves.push((await secret())['tls.crt']);
    expect(await admitted()).toBe(true);
  }
  await helm.release('store', 'upgrade shop ./example', { ...values, certrotor: wider }, overlap);
  expect(leaves[0]).not.toBe(first['tls.crt']);
  expect(leaves).toEqual(Array(4).fill(leaves[0]));

  const duringCleanup: string[] = [];
  await helm.release('store', 'uninstall shop', undefined, async () =>
    duringCleanup.push(...(await rightsOf('shop'))),
  );
  expect(new Set(duringCleanup)).toEqual(
    new Set(['shop-certrotor-cleanup', 'store:shop-certrotor-cleanup']),
  );
  // A renewal that outlasts the release makes nothing again, even if it still has the rights.
  const config = JSON.parse(renewal.metadata.annotations['certrotor/config']);
  const { folder } = await createOperator(plane.folder, { main: plane.adminAccess }, config);
  const late = await runCli(renewal.spec.containers[0].args, { folder });
  expect(late).toMatchObject({ code: 0, stdout: expect.stringContaining('NotInstalled') });
  expect((await admin.get(`${base}/secrets`)).items).toEqual([]);
  expect(await rightsOf('shop')).toEqual([]);
});

test("uninstall removes a failed hook's rights, which Helm before 3.19 leaves", async () => {
  const old = await createHelm(plane, '3.18');
  await createRestrictedNamespace('failed');
  const secret = { metadata: { name: plain.secret }, immutable: true };
  await admin.create('/api/v1/namespaces/failed/secrets', secret);

  await expect(old.release('failed', 'install failed ./certrotor', hooks(plain))).rejects.toThrow(
    /failed pre-install.*immutable/s,
  );
  expect(await rightsOf('failed')).toContain('failed:failed-certrotor-reconcile');

  await old.release('failed', 'uninstall failed');
  expect(await rightsOf('failed')).toEqual([]);
});

test('no hook is for both a sync and a deletion, which some releases of Argo CD would drop', async () => {
  const objects = await helm.render(hooks(plain));
  const events = objects.map(({ metadata }) => metadata.annotations?.['helm.sh/hook'] ?? '');
  expect(new Set(events.filter((list) => list.includes('delete')))).toEqual(
    new Set(['post-delete']),
  );
});

test('the central service runs as installed, and keeps its token', async ({
  scenario,
  onTestFinished,
}) => {
  const { shop } = await scenario({ secret: 'absent' });
  await createRestrictedNamespace('hub');
  const base = '/api/v1/namespaces/hub';
  const config = { concurrency: 8, certificates: [shop.certificate] };
  const server = { enabled: true, watch: true, kubeconfigSecrets: ['fleet'], config };
  const token = async () => decode((await admin.get(`${base}/secrets/certrotor-token`)).data.token);

  await helm.release('hub', 'install certrotor ./certrotor', { image, server });
  const CERTROTOR_TOKEN = await token();
  await helm.release('hub', 'upgrade certrotor ./certrotor', { image, server });
  expect(await token()).toBe(CERTROTOR_TOKEN);

  const deployment = await admin.get('/apis/apps/v1/namespaces/hub/deployments/certrotor');
  const { spec } = deployment.spec.template;
  await admin.create(`${base}/pods?dryRun=All`, { metadata: { name: 'server' }, spec });

  // A folder stands for the volumes, and loopback for the pod's address.
  const folder = await mkdtemp(join(plane.folder, 'server-'));
  const [{ args, volumeMounts }] = spec.containers;
  const { data } = await admin.get(`${base}/configmaps/certrotor`);
  await mkdir(join(folder, 'fleet'));
  await writeFile(join(folder, 'fleet/main'), kubeconfig({ main: plane.product }));
  await writeFile(
    join(folder, 'certrotor.yaml'),
    data['certrotor.yaml'].replace(volumeMounts[1].mountPath, './fleet'),
  );
  expect(args).toEqual(['serve', '--host', '0.0.0.0', '--port', '8080', '--watch']);
  const serving = await startServe(['--watch'], { folder, env: { CERTROTOR_TOKEN } });
  onTestFinished(async () => void (await serving.stop()));

  await eventually('the Secret is made', async () => (await shop.stored()).cert);
  await shop.pod.restart();
  await shop.untilWorking();
});

test('the ServiceMonitor selects the Service', async () => {
  const serviceMonitor = { enabled: true, labels: { release: 'prometheus' } };
  const server = { enabled: true, serviceMonitor, config: { certificates: [plain] } };
  const objects = await helm.render({ image, server });
  const [service, monitor] = ['Service', 'ServiceMonitor'].map((wanted) =>
    objects.find(({ kind }) => kind === wanted),
  );

  expect(service.metadata.labels).toMatchObject(monitor.spec.selector.matchLabels);
  expect(monitor.spec.endpoints[0].port).toBe(service.spec.ports[0].name);
  expect(monitor.metadata.labels.release).toBe('prometheus');

  const { credentials } = monitor.spec.endpoints[0].authorization;
  const { env } = objects.find(({ kind }) => kind === 'Deployment').spec.template.spec
    .containers[0];
  expect(env).toContainEqual({
    name: 'CERTROTOR_READ_TOKEN',
    valueFrom: { secretKeyRef: credentials },
  });
  const secret = objects.find(({ metadata }) => metadata.name === credentials.name);
  expect(Object.keys(secret.data)).toEqual([credentials.key]);
  expect(JSON.stringify(objects.find(({ kind }) => kind === 'ConfigMap'))).toContain('readToken');
});

test('the PrometheusRule has the rules that promtool tests', async () => {
  const prometheusRule = { enabled: true, docsUrl: 'https://docs.example/certrotor/' };
  const server = { enabled: true, prometheusRule, config: { certificates: [plain] } };
  const objects = await helm.render({ image, server });
  const rules = await readFile('infra/alerts/rules.yaml', 'utf8');
  expect(objects.find(({ kind }) => kind === 'PrometheusRule').spec).toEqual(
    parse(rules.replaceAll('"docs"', '"https://docs.example/certrotor"')),
  );
});

const alerting = { prometheusRule: { enabled: true } };
const groupsOf = async (values: object): Promise<Json[]> =>
  (await helm.render(values)).find(({ kind }) => kind === 'PrometheusRule')?.spec.groups ?? [];

test('each CronJob has its alerts under its own names, and none of those for the server', async () => {
  const metrics = { pushgateway: 'http://pushgateway:9091' };
  const groups = await groupsOf({
    ...hooks(plain),
    ...central({ ...alerting, enabled: null }, { metrics }),
    cronJob: { enabled: true },
    clusterName: 'eu',
  });
  async function shipped(file: string, cronJob: string): Promise<Json> {
    const names = {
      namespace: 'store',
      cronjob: cronJob,
      job_name: `${cronJob}-[0-9]+`,
      clusters: 'eu',
    };
    let text = await readFile(`infra/alerts/${file}.yaml`, 'utf8');
    for (const [label, value] of Object.entries(names))
      text = text.replace(new RegExp(`(${label}=~?)"[^"]*"`, 'g'), `$1"${value}"`);
    return parse(text).groups[0].rules;
  }
  expect(groups).toEqual([
    { name: 'shop-certrotor-cronjob', rules: await shipped('cronjob', 'shop-certrotor') },
    { name: 'certrotor-pushgateway', rules: await shipped('pushgateway', 'shop-certrotor') },
    {
      name: 'shop-certrotor-renewal-cronjob',
      rules: await shipped('cronjob', 'shop-certrotor-renewal'),
    },
  ]);
});

test('there are no alerts for what does not run', async () => {
  const names = async (values: object) => (await groupsOf(values)).map(({ name }) => name);
  expect(await names({ server: alerting, cronJob: { enabled: true } })).toEqual([
    'shop-certrotor-cronjob',
  ]);
  expect(await names({ ...renewing({ enabled: false }), server: alerting })).toEqual([]);
});

test("the dashboard has the label that Grafana's sidecar looks for", async () => {
  const annotations = { grafana_folder: 'Platform' };
  const objects = await helm.render(
    central({ grafanaDashboard: { enabled: true, labels: null, annotations } }),
  );
  expect(objects.filter(({ metadata }) => metadata.labels.grafana_dashboard === '1')).toMatchObject(
    [
      {
        kind: 'ConfigMap',
        metadata: { name: 'shop-certrotor-dashboard', annotations },
        data: { 'certrotor.json': await readFile('infra/helm/certrotor/dashboard.json', 'utf8') },
      },
    ],
  );
});

test('shards are refused on a Kubernetes that would let one failure end them all', async () => {
  const render = (version: string) =>
    helm.run(`template shop ./certrotor --kube-version ${version}`, { ...central(), shards: 2 });
  await expect(render('1.28.9')).rejects.toThrow(/shards: Kubernetes 1\.29 or newer/);
  expect(await render('1.29.0-eks-1')).toContain('kind: StatefulSet');
});

test('the CronJob needs no server, and no token', async () => {
  const objects = await helm.render({ ...central({ enabled: false }), cronJob: { enabled: true } });
  expect(objects.map(({ kind }) => kind)).toEqual([
    'ServiceAccount',
    'ConfigMap',
    'ClusterRole',
    'ClusterRoleBinding',
    'CronJob',
  ]);
  expect(cronJobOf(objects).spec.jobTemplate.spec).toMatchObject({
    backoffLimit: 0,
    template: {
      spec: { containers: [{ args: ['reconcile', '--schedule', '*/5 * * * *'], env: [] }] },
    },
  });
});

test('a release is split into shards, and the real controllers give each pod its index', async ({
  onTestFinished,
}) => {
  await createRestrictedNamespace('split');
  const [apps, batch] = ['apps', 'batch'].map((group) => `/apis/${group}/v1/namespaces/split`);
  const pods = '/api/v1/namespaces/split/pods';
  const values = { ...central(), cronJob: { enabled: true } };
  await helm.release('split', 'install certrotor ./certrotor', values);
  await helm.release('split', 'upgrade certrotor ./certrotor', { ...values, shards: 2 });
  await helm.release('split', 'upgrade certrotor ./certrotor', { ...values, shards: 3 });
  expect((await admin.get(`${apps}/deployments`)).items).toEqual([]);

  const { spec } = (await admin.get(`${batch}/cronjobs/certrotor`)).spec.jobTemplate;
  await admin.create(`${batch}/jobs`, { metadata: { name: 'sweep' }, spec });
  onTestFinished((await startControllers(plane, ['job', 'statefulset'])).stop);
  await eventually('every pod is made', async () => (await admin.get(pods)).items.length === 6);

  /** As the kubelet would expand it. */
  function commandOf({ metadata, spec: { containers } }: Json): string {
    const [{ args, env }] = containers;
    const { fieldPath } = env.find(({ name }: Json) => name === 'SHARD_INDEX').valueFrom.fieldRef;
    const [, field, key] = fieldPath.match(/^metadata\.(\w+)\['(.+)'\]$/);
    return [args[0], ...args.slice(-2)].join(' ').replace('$(SHARD_INDEX)', metadata[field][key]);
  }
  const { items } = await admin.get(pods);
  expect(items.map(commandOf).sort()).toEqual(
    ['reconcile', 'serve'].flatMap((name) => [0, 1, 2].map((i) => `${name} --shard ${i}/3`)),
  );

  const failing = items.find((pod: Json) => commandOf(pod) === 'reconcile --shard 1/3');
  await admin.merge(`${pods}/${failing.metadata.name}/status`, { status: { phase: 'Failed' } });
  const job = async () => (await admin.get(`${batch}/jobs/sweep`)).status;
  await eventually('the failure is counted', async () => (await job()).failedIndexes === '1');
  expect((await job()).active).toBe(2);
});

test('one Secret for events and for the ServiceMonitor is refused', async () => {
  const serviceMonitor = { enabled: true, tokenSecret: 'ours' };
  const config = { certificates: [plain] };
  const server = { enabled: true, tokenSecret: 'ours', serviceMonitor, config };
  await expect(helm.render({ image, server })).rejects.toThrow('must differ');
});

test('values from before the read token keep their own events.auth, and gain one', async () => {
  // Null takes a default away, as --reuse-values does.
  const serviceMonitor = { enabled: true, tokenSecret: null };
  const auth = { token: { env: 'OURS' } };
  const config = { certificates: [plain], events: { auth } };
  const server = {
    enabled: true,
    serviceMonitor,
    prometheusRule: null,
    grafanaDashboard: null,
    config,
  };
  const objects = await helm.render({ image, server });
  const { data } = objects.find(({ kind }) => kind === 'ConfigMap');
  expect(objects.find(({ kind }) => kind === 'ServiceMonitor').spec.endpoints).toMatchObject([
    { honorLabels: true },
  ]);
  expect(JSON.parse(data['certrotor.yaml']).events.auth).toEqual({
    ...auth,
    readToken: { env: 'CERTROTOR_READ_TOKEN' },
  });
});

/** Everything that can be added to a pod, marked with its owner and with text that YAML would misread. */
function additions(owner: string) {
  const text = `${owner} {{ .Release.Name }} "a": #b\n---\nkind: Pod`;
  const mount = { name: owner, mountPath: '/plugins' };
  const securityContext = { runAsUser: 1000, readOnlyRootFilesystem: false };
  return {
    env: [{ name: 'NO_PROXY', value: `$(KUBERNETES_SERVICE_HOST),${text}` }],
    envFrom: [{ secretRef: { name: owner } }],
    extraVolumes: [{ name: owner, emptyDir: {} }],
    extraVolumeMounts: [mount],
    initContainers: [
      { name: owner, image: 'tools', args: [text], volumeMounts: [mount], securityContext },
    ],
    podLabels: { [owner]: 'true', tier: '', 'app.kubernetes.io/component': 'mine' },
    podAnnotations: { [owner]: text, 'certrotor/config': 'mine' },
  };
}

test("each workload's pod takes the additions of its own section, and stays restricted", async () => {
  await createRestrictedNamespace('extras');
  const [apps, batch] = ['apps', 'batch'].map((group) => `/apis/${group}/v1/namespaces/extras`);
  const serviceAccountAnnotations = { 'eks.amazonaws.com/role-arn': 'arn:aws:iam::1:role/a' };
  const values = {
    ...central({ ...additions('server'), serviceAccountAnnotations, kubeconfigSecrets: ['fleet'] }),
    cronJob: { enabled: true },
    podLabels: { team: 'platform', tier: 'all', 'app.kubernetes.io/name': 'mine' },
  };

  async function check(workload: Json, owner: string, component: string): Promise<void> {
    const { metadata, spec } = workload.spec.template;
    const given = additions(owner);
    const [{ env, envFrom, volumeMounts }] = spec.containers;
    const own = owner === 'server' ? ['config', 'clusters-0'] : ['config'];
    for (const list of [spec.volumes, volumeMounts])
      expect(list.map(({ name }: Json) => name)).toEqual([...own, owner]);
    expect([env[0], envFrom]).toEqual([given.env[0], given.envFrom]);
    expect(spec.initContainers).toMatchObject(given.initContainers);
    expect(metadata.annotations[owner]).toBe(given.podAnnotations[owner]);
    expect(metadata.labels).toMatchObject({
      [owner]: 'true',
      team: 'platform',
      tier: '',
      'app.kubernetes.io/name': 'certrotor',
      'app.kubernetes.io/component': component,
    });
    expect(metadata.labels).not.toHaveProperty(owner === 'server' ? 'hooks' : 'server');
    const pod = { metadata: { name: 'pod' }, spec };
    await admin.create('/api/v1/namespaces/extras/pods?dryRun=All', pod);
  }

  await helm.release('extras', 'install extras ./certrotor', values);
  await check(
    await admin.get(`${apps}/deployments/extras-certrotor`),
    'server',
    'certrotor-server',
  );
  const { jobTemplate } = (await admin.get(`${batch}/cronjobs/extras-certrotor`)).spec;
  await check(jobTemplate, 'server', 'certrotor-sweep');
  const account = await admin.get('/api/v1/namespaces/extras/serviceaccounts/extras-certrotor');
  expect(account.metadata.annotations).toMatchObject(serviceAccountAnnotations);

  const all = { ...values, shards: 2, hooks: { certificates: [plain], ...additions('hooks') } };
  const jobs: string[] = [];
  async function checkHook(): Promise<void> {
    const [job] = (await admin.get(`${batch}/jobs`)).items;
    await check(job, 'hooks', 'certrotor-hook');
    jobs.push(job.spec.template.spec.containers[0].args[0]);
  }
  await helm.release('extras', 'upgrade extras ./certrotor', all, checkHook);
  await check(
    await admin.get(`${apps}/statefulsets/extras-certrotor`),
    'server',
    'certrotor-server',
  );
  const renewal = await admin.get(`${batch}/cronjobs/extras-certrotor-renewal`);
  await check(renewal.spec.jobTemplate, 'hooks', 'certrotor-renewal');
  await helm.release('extras', 'uninstall extras', undefined, checkHook);
  expect(jobs).toEqual(['reconcile', 'reconcile', 'cleanup']);
});

test('values that lack the additions, as after --reuse-values, give the same pods', async () => {
  const absent = Object.fromEntries(Object.keys(additions('')).map((key) => [key, null]));
  const render = (section: object) =>
    helm.render({
      ...central({ tokenSecret: 'ours', ...section }),
      hooks: { certificates: [plain], ...section },
      cronJob: { enabled: true },
    });
  expect(await render(absent)).toEqual(await render({}));
});
