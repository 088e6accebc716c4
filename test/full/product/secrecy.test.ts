import { mkdir, mkdtemp, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { stringify } from 'yaml';
import { API, createTeam, INJECT, installCrds } from '../../support/cert-manager.js';
import { runCli } from '../../support/cli.js';
import { encode, type Json } from '../../support/cluster/client.js';
import { event, startSink } from '../../support/events.js';
import { eventually } from '../../support/eventually.js';
import { makeCa, makeLeaf } from '../../support/pki.js';
import { useCluster } from '../../support/scenario.js';
import {
  createSearch,
  denySecretsIn,
  type Form,
  FORMS,
  startEchoingGateway,
  startEchoingProxy,
  valuesOf,
} from '../../support/secrecy.js';
import { startServe } from '../../support/serve.js';
import { extraWebhook } from '../../support/webhook/callers.js';
import { install } from '../../support/webhook/install.js';

const { plane, admin, test } = await useCluster();
const forms = Object.keys(FORMS) as Form[];
const hub = { kubeconfig: './clusters/main' };

function kubeconfigOf(name: string, server: string, user: object, cluster: object = {}): string {
  const authority = { 'certificate-authority-data': encode(plane.product.ca) };
  return stringify({
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': name,
    contexts: [{ name, context: { cluster: name, user: name } }],
    clusters: [{ name, cluster: { server, ...authority, ...cluster } }],
    users: [{ name, user }],
  });
}

/** A folder with a working cluster `main`, and a CLI whose every output is kept for the search. */
async function workplace() {
  const search = createSearch();
  const folder = await mkdtemp(join(plane.folder, 'secrecy-'));
  const write = (name: string, content: string) => writeFile(join(folder, name), content);
  const { server, credentials } = plane.product;
  if (!('token' in credentials)) throw new Error('The product signs in with a token');
  search.plant('working token', credentials.token);
  await mkdir(join(folder, 'clusters'));
  await write('clusters/main', kubeconfigOf('main', server, credentials));

  async function run(command: string, env?: NodeJS.ProcessEnv) {
    const exit = await runCli(command.split(' '), { folder, env, ownProcess: true });
    search.saw(`stdout of ${command}`, exit.stdout);
    search.saw(`stderr of ${command}`, exit.stderr);
    return exit;
  }
  return {
    search,
    folder,
    write,
    run,
    configure: (settings: object) => write('certrotor.yaml', stringify(settings)),
    async results(command: string): Promise<Json[]> {
      const { stdout, stderr } = await run(`${command} -o json`);
      return JSON.parse(stdout || expect.fail(stderr)).results;
    },
  };
}

function hold(namespace: string, name: string, values: Record<string, string>, labels = {}) {
  const data = Object.fromEntries(Object.entries(values).map(([key, text]) => [key, encode(text)]));
  const secret = { metadata: { name, labels }, data };
  return admin.create(`/api/v1/namespaces/${namespace}/secrets`, secret);
}

test.for(forms)('the search finds a token and a key that are shown as %s', async (form) => {
  const search = createSearch();
  const token = search.plant('token');
  const key = search.plant('key', (await makeCa()).key);
  search.saw('a clean line', FORMS[form]('nothing that was planted is in this line'));
  expect(search.leaks()).toEqual([]);

  search.saw('a log', `refused: ${FORMS[form](`Bearer ${token}, and ${key.slice(0, 90)}`)}`);

  const found = search.leaks().map((leak) => leak.split(',')[0]);
  expect(new Set(found)).toEqual(new Set(['token', 'key']));
});

test('the search finds a secret that the CLI does print', async () => {
  const { search, configure, run } = await workplace();
  const name = search.plant('name');
  await configure({ certificates: [{ name: 'shop', secret: 'shop/tls', service: 'shop/hook' }] });
  await run(`manifests --name ${name}`);
  expect(search.leaks()).toEqual([`name, as raw, in stdout of manifests --name ${name}`]);
});

test('a configuration that is refused is not quoted', async () => {
  const { search, write, run } = await workplace();
  const token = search.plant('token');
  const key = search.plant('key', (await makeCa()).key);
  const certificates = [{ name: 'shop', secret: 'shop/tls', service: 'shop/hook' }];
  const target = { configMap: 'ca', key: 'ca.crt' };
  const kubeconfig = kubeconfigOf('pasted', plane.product.server, { token });
  const files = {
    syntax: `events:\n  auth: { token: "${token}\n`,
    alias: `events:\n  auth:\n    token: *${token}\n`,
    'inline-token': stringify({ certificates, events: { auth: { token } } }),
    'inline-key': stringify({ trustBundles: [{ name: 'ca', sources: [{ inline: key }], target }] }),
    'sink-password': stringify({ certificates, events: { sink: `ftp://me:${token}@127.0.0.1/` } }),
    'pasted-kubeconfig': stringify({ certificates, clusters: [{ kubeconfig }] }),
    kubeconfig,
    key,
  };

  for (const [name, content] of Object.entries(files)) {
    await write(name, content);
    expect([name, (await run(`plan --config ${name}`)).code]).toEqual([name, 2]);
  }
  await write('certrotor.yaml', stringify({ certificates }));
  expect((await run('status', { KUBECONFIG: encode(kubeconfig) })).code).toBe(2);

  expect(search.leaks()).toEqual([]);
});

test('a key that is pasted where a name belongs is not quoted', async () => {
  const { search, configure, run } = await workplace();
  const issuer = { caSecret: search.plant('key', (await makeCa()).key) };
  await configure({ certificates: [{ name: 'a', secret: 'a/tls', service: 'a/hook', issuer }] });
  await run('plan');
  expect(search.leaks()).toEqual([]);
});

test('no credential of a failing cluster is shown by any command, or by serve', async () => {
  const { search, folder, write, configure, run, results } = await workplace();
  const { plant } = search;
  const shop = await install(plane, { secret: 'empty', targets: ['validating'] });
  onTestFinished(shop.remove);
  const gateway = await startEchoingGateway(plane, search);
  const { server } = plane.product;
  const stranger = await makeLeaf(await makeCa(), { usage: 'clientAuth' });
  const pair = (key: string) => ({
    'client-certificate-data': encode(stranger.cert),
    'client-key-data': key,
  });
  const plugin = (script: string, secret: string) => ({
    exec: {
      apiVersion: 'client.authentication.k8s.io/v1',
      command: process.execPath,
      args: ['-e', script, `t${secret}`],
      env: [{ name: 'PASSWORD', value: plant('plugin variable') }],
    },
  });
  const shout = 'for (const to of ["log", "error"]) console[to](process.argv[1]);';
  const answer =
    'console.log(JSON.stringify({kind:"ExecCredential",status:{token:process.argv[1]}}))';
  const proxy = `http://me:${plant('proxy password')}@127.0.0.1:${await startEchoingProxy()}`;
  const token = () => ({ token: plant('kubeconfig token') });
  const clientKey = plant('client key', stranger.key);

  const echoing: Record<string, [server: string, user: object]> = {
    password: [gateway.at(401, 'raw', 'all'), { username: 'me', password: plant('password') }],
    plugin: [gateway.at(403, 'raw', 'all'), plugin(answer, plant('plugin token'))],
  };
  for (const [index, form] of forms.entries()) {
    echoing[`reads-${form}`] = [gateway.at([401, 403, 500][index % 3]!, form, 'all'), token()];
    echoing[`writes-${form}`] = [gateway.at([422, 403][index % 2]!, form, 'writes'), token()];
  }
  const failing: Record<string, [server: string, user: object, cluster?: object]> = {
    ...echoing,
    'no-status': [gateway.at(502, 'raw', 'all'), token()],
    'wrong-token': [server, token()],
    'wrong-certificate': [server, pair(encode(clientKey))],
    'key-not-base64': [server, pair(clientKey)],
    'key-cut-short': [server, pair(encode(clientKey.slice(0, 120)))],
    'key-as-path': [server, { 'client-certificate': 'none', 'client-key': clientKey }],
    'token-as-path': [server, { tokenFile: plant('token as a path') }],
    'token-of-two-lines': [server, { token: `${plant('token of two lines')}\nmore` }],
    'token-as-list': [server, { token: [plant('token in a list')] }],
    'plugin-fails': [server, plugin(`${shout} process.exit(1)`, plant('plugin output'))],
    'plugin-babbles': [server, plugin(shout, plant('plugin output'))],
    proxy: [server, token(), { 'proxy-url': proxy }],
    'proxy-malformed': [server, token(), { 'proxy-url': proxy.replace('http:', 'ftp:') }],
  };
  for (const [name, settings] of Object.entries(failing))
    await write(`clusters/${name}`, kubeconfigOf(name, ...settings));
  await write('broken.yaml', `users:\n- user: { token: "${plant('token in bad YAML')}\n`);
  const stored = {
    'stored-echo': kubeconfigOf('a', gateway.at(401, 'base64', 'all'), token()),
    'stored-plugin': kubeconfigOf('a', server, plugin(shout, plant('stored argument'))),
    'stored-broken': `token: ${plant('stored token')}: [`,
    'stored-key': clientKey,
  };
  for (const [name, value] of Object.entries(stored))
    await hold(shop.namespace, name, { value }, { 'certrotor/cluster': 'true' });
  await configure({
    hub,
    schedule: 'off',
    clusters: [
      { kubeconfig: './clusters', contexts: Object.keys(failing) },
      { kubeconfig: './broken.yaml' },
      { secrets: { namespace: shop.namespace } },
    ],
    certificates: [shop.certificate],
    discovery: { mode: 'manage' },
    events: { auth: { token: { env: 'TOKEN' }, clusterTokenKey: { env: 'KEY' } } },
  });

  const found = await results('reconcile');
  const about = (name: string) => found.find(({ cluster }) => cluster === name);
  for (const name of [...Object.keys(failing), ...Object.keys(stored)])
    expect(`${name} ${about(name)?.state}`).toMatch(/ (Broken|Unreachable)$/);
  for (const name of Object.keys(echoing)) expect(about(name).message).toContain('echo: ');
  expect(gateway.keysSeen()).toBeGreaterThanOrEqual(forms.length);
  for (const command of ['plan', 'status -o html', 'clusters', 'scan', 'scan -o html'])
    expect((await run(command)).code).toBe(1);
  expect((await run('scan -o csv')).stdout).toContain('echo: ');
  expect((await run('discover --kubeconfig clusters/reads-base64')).code).not.toBe(0);
  expect((await run('discover --merge --dry-run')).stderr).toContain('echo: ');
  expect(found.find(({ discovered, cluster }) => discovered && cluster === 'reads-raw')).toEqual(
    expect.objectContaining({ message: expect.stringContaining('echo: ') }),
  );

  const sink = await startSink(500);
  const [TOKEN, KEY] = [plant('event token'), plant('cluster token key')];
  const wrong = plant('mistyped event token');
  const env = { TOKEN, KEY, K_SINK: `${sink.url}?token=${plant('sink token')}` };
  const serve = await startServe([], { folder, env });
  async function ask(path: string, token: string, body?: string, type = 'cloudevents+json') {
    const headers = { authorization: `Bearer ${token}`, 'content-type': `application/${type}` };
    const reply = await fetch(serve.url + path, { method: body ? 'POST' : 'GET', headers, body });
    const text = await reply.text();
    search.saw(`a ${reply.status} from serve`, [...reply.headers, text]);
    return { status: reply.status, text };
  }
  const ping = JSON.stringify(event({ type: 'dev.knative.sources.ping' }));
  const withKey = { cluster: 'writes-raw', data: { data: { 'tls.key': encode(clientKey) } } };
  const replies = [
    await ask('/', TOKEN, ping),
    await ask('/', wrong, ping),
    await ask(`/?cluster=proxy&token=${wrong}`, wrong, ping),
    await ask('/', TOKEN, `{"token": ${wrong}}`),
    await ask('/', TOKEN, JSON.stringify(event({ ...withKey, specversion: undefined }))),
    await ask('/', TOKEN, clientKey, 'x-pem-file'),
    await ask(`/missing?token=${TOKEN}`, TOKEN),
  ];
  expect(replies.map(({ status }) => status)).toEqual([503, 401, 401, 400, 400, 415, 404]);
  expect((await ask('/status', TOKEN)).text).toContain('echo: ');
  expect((await ask('/metrics', TOKEN)).text).toContain('wrong-token');
  await eventually('a failure is sent', () => JSON.stringify(sink.received).includes('echo: '));
  await serve.stop();
  expect(JSON.stringify(serve.logs)).toContain('echo: ');
  search.saw('the log', serve.logs);
  search.saw('CloudEvents', sink.received);

  expect(search.leaks()).toEqual([]);
});

test('no key is shown when writes succeed, are denied, or meet a corrupt record', async () => {
  const { search, write, configure, run, results } = await workplace();
  const shop = await install(plane, { targets: ['validating'] });
  onTestFinished(shop.remove);
  const { namespace } = shop;
  const secrets = `/api/v1/namespaces/${namespace}/secrets`;
  const plantStoredKeys = async () =>
    search.plantKeysIn('stored key', (await admin.get(secrets)).items.flatMap(valuesOf));
  const [organisation, other] = [await makeCa(), await makeCa()];
  await hold(namespace, 'org', { 'tls.crt': organisation.cert, 'tls.key': organisation.key });
  await hold(namespace, 'mismatched', { 'tls.crt': organisation.key, 'tls.key': other.key });
  await write('roots.pem', other.cert + other.key);
  const named = (name: string, ca?: string) => ({
    name,
    secret: `${namespace}/${name}`,
    service: `${namespace}/${name}`,
    awaitInstall: false,
    issuer: ca && { caSecret: `${namespace}/${ca}` },
  });
  const bundle = (name: string, source: object) => ({
    name,
    sources: [source],
    target: { configMap: name, key: 'ca.crt' },
  });
  await configure({
    hub,
    clusters: [hub],
    certificates: [
      shop.certificate,
      named('own'),
      named('cart', 'org'),
      named('bad', 'mismatched'),
    ],
    trustBundles: [
      bundle('from-file', { file: './roots.pem' }),
      bundle('from-secret', { secret: `${namespace}/org`, key: 'tls.key' }),
    ],
  });
  const byName = async (command: string) =>
    Object.fromEntries((await results(command)).map((result) => [result.name, result]));

  await plantStoredKeys();
  expect(await byName('reconcile')).toMatchObject({
    cart: { actions: expect.arrayContaining([expect.objectContaining({ verb: 'create' })]) },
    bad: { reason: 'IssuerUnavailable' },
    'from-file': { message: expect.stringContaining('private key') },
    'from-secret': { message: expect.stringContaining('private key') },
  });
  await run('rotate shop --ca');
  // Four came with the CAs and the chart. The rest are certrotor's own.
  expect(await plantStoredKeys()).toBeGreaterThanOrEqual(8);

  const record = (await admin.get(shop.recordPath)).data['record.json'];
  const corrupt = Buffer.from(record, 'base64').toString().replace('"-----BEGIN PRIVATE', '-');
  await admin.merge(shop.recordPath, { data: { 'record.json': encode(corrupt) } });
  await admin.merge(`${secrets}/own`, { data: { 'tls.crt': encode(other.key) } });
  await admin.delete(`${secrets}/cart`);
  await denySecretsIn(plane, namespace, search);
  await eventually('the webhook denies', async () => {
    const trial = await admin.send('POST', `${secrets}?dryRun=All`, { metadata: { name: 'a' } });
    return trial.body.message?.includes('echo: ');
  });

  expect(await byName('reconcile')).toMatchObject({
    shop: { reason: 'RecordUnreadable' },
    own: { message: expect.stringContaining('echo: ') },
    cart: { message: expect.stringContaining('echo: ') },
  });
  for (const command of ['status', 'rotate own', 'retire shop'])
    expect([command, (await run(command)).code]).toEqual([command, 1]);
  await run('cleanup own');
  const { items: events } = await admin.get('/api/v1/events');
  expect(events.filter(({ source }: Json) => source?.component === 'certrotor')).not.toEqual([]);
  search.saw('Kubernetes Events', events);

  expect(search.leaks()).toEqual([]);
});

test('scan shows no key, and nothing of an annotation or a URL that may hold a secret', async () => {
  const { search, run, results } = await workplace();
  const shop = await install(plane, { layout: 'cert-controller', targets: ['validating'] });
  onTestFinished(shop.remove);
  const secret = await admin.get(shop.secretPath);
  expect(await search.plantKeysIn('stored key', valuesOf(secret))).toBe(2);
  const annotations = {
    'kubectl.kubernetes.io/last-applied-configuration': JSON.stringify(secret),
    'cert-manager.io/certificate-name': shop.original.leaf.key,
  };
  await admin.merge(shop.secretPath, { metadata: { annotations } });
  const byUrl = extraWebhook(shop, 'url', {
    url: `https://localhost:${shop.pod.port}/${search.plant('token in a path')}`,
  });
  await admin.patch(shop.target('validating').path, [
    { op: 'add', path: '/webhooks/-', value: byUrl },
    { op: 'add', path: '/webhooks/1/clientConfig/caBundle', value: encode(shop.original.ca.key) },
  ]);
  const scan = 'scan --kubeconfig clusters --live --dial localhost';

  expect(await results(scan)).toEqual(
    expect.arrayContaining([
      expect.objectContaining({ name: `${shop.namespace}/webhook`, seen: 'live' }),
      expect.objectContaining({ name: 'localhost', seen: 'live', reason: 'CABundleMissing' }),
    ]),
  );
  for (const format of ['wide', 'yaml', 'csv', 'html'])
    expect((await run(`${scan} -o ${format}`)).stdout).toContain(`${shop.namespace}/tls`);

  expect(search.leaks()).toEqual([]);
});

test('discovery and discover --merge show no key, token or control character from a cluster', async () => {
  const { search, folder, configure, run, results } = await workplace();
  const options = { layout: 'cert-controller', targets: ['validating'] } as const;
  const all = await Promise.all([1, 2, 3, 4].map(() => install(plane, options)));
  for (const { remove } of all) onTestFinished(remove);
  const [pasted, denied, owned, asking] = all;
  const plantStoredKeys = async () =>
    search.plantKeysIn('stored key', (await admin.get('/api/v1/secrets')).items.flatMap(valuesOf));
  await plantStoredKeys();

  const { ca, leaf } = pasted.original;
  const applied = JSON.stringify(await admin.get(pasted.secretPath));
  const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': applied };
  for (const path of [pasted.secretPath, pasted.servicePath, pasted.target('validating').path])
    await admin.merge(path, { metadata: { annotations } });
  const url = `https://localhost:${pasted.pod.port}/${search.plant('token in a path')}`;
  await admin.patch(pasted.target('validating').path, [
    { op: 'add', path: '/webhooks/-', value: extraWebhook(pasted, 'url', { url }) },
    { op: 'add', path: '/webhooks/0/clientConfig/caBundle', value: encode(ca.cert + ca.key) },
    { op: 'add', path: '/webhooks/1/clientConfig/caBundle', value: encode(leaf.key) },
  ]);
  const asks = (secret: string) => ({ metadata: { annotations: { 'certrotor/secret': secret } } });
  await admin.merge(asking.servicePath, asks(asking.original.leaf.key));
  const owner = { apiVersion: 'v1', kind: 'Odd\x1b[2J\u202e', name: '\x9b<script>', uid: '1' };
  await owned.replaceData({
    'tls.crt': owned.original.leaf.cert,
    'tls.key': owned.original.leaf.key,
    'ca.crt': owned.original.ca.cert,
  });
  await admin.merge(owned.secretPath, { metadata: { ownerReferences: [owner] } });
  await admin.merge(denied.servicePath, asks('tls'));
  await denied.replaceData({});
  await denied.setBundles('');
  await denySecretsIn(plane, denied.namespace, search);
  await eventually('the webhook denies', async () => {
    const path = `/api/v1/namespaces/${denied.namespace}/secrets?dryRun=All`;
    return (await admin.send('POST', path, { metadata: { name: 'a' } })).body.message?.includes(
      'echo: ',
    );
  });
  await configure({
    hub,
    clusters: [hub],
    schedule: 'off',
    discovery: { mode: 'manage' },
    events: { auth: { token: { env: 'TOKEN' } } },
  });
  const env = { TOKEN: search.plant('event token') };

  await run('plan');
  const found = await results('reconcile');
  const about = ({ namespace }: typeof pasted) =>
    found.find(({ name }) => name === `${namespace}/webhook`);
  expect(about(pasted).actions).not.toEqual([]);
  expect(about(denied).message).toContain('echo: ');
  expect(about(owned).message).toContain('<script>');
  expect(about(asking).reason).toBe('BadAnnotation');
  const shown = [];
  for (const command of [
    `rotate ${pasted.namespace}/webhook --ca`,
    `rotate ${owned.namespace}/webhook`,
    'status',
    'status -o json',
    'status -o html',
    'scan',
    'scan -o json',
    'scan -o csv',
    'scan -o html',
    'discover --merge --dry-run',
  ]) {
    const { code, stdout, stderr } = await run(command);
    expect([command, code]).not.toEqual([command, 2]);
    shown.push(stdout, stderr);
    if (command.endsWith('html')) expect(stdout).not.toMatch(/Odd[^<]*<script>/);
  }

  const sink = await startSink(200);
  const serve = await startServe([], { folder, env: { ...env, K_SINK: sink.url } });
  const headers = {
    authorization: `Bearer ${env.TOKEN}`,
    'content-type': 'application/cloudevents+json',
  };
  const body = JSON.stringify(event({ type: 'dev.knative.sources.ping' }));
  search.saw('the reply', await (await fetch(serve.url, { method: 'POST', headers, body })).text());
  for (const path of ['/status', '/metrics']) {
    const text = await (await fetch(serve.url + path, { headers })).text();
    expect(text).toContain(`${denied.namespace}/webhook`);
    search.saw(path, text);
  }
  await eventually('a failure is sent', () => JSON.stringify(sink.received).includes('echo: '));
  await serve.stop();
  search.saw('the log', serve.logs);
  search.saw('CloudEvents', sink.received);
  search.saw('Kubernetes Events', (await admin.get('/api/v1/events')).items);

  const { stderr } = await run('discover --merge');
  const merged = await readFile(join(folder, 'certrotor.yaml'), 'utf8');
  expect(merged).toContain(`${owned.namespace}/tls`);
  search.saw('the merged file', merged);
  await plantStoredKeys();
  expect(search.leaks()).toEqual([]);
  expect([...shown, stderr, merged].join('')).not.toMatch(/(?![\r\n])[\p{Cc}\p{Bidi_Control}]/u);
});

/** A namespace under `certManager`, and a search of all that is shown or stored about it. */
async function certManagerWorkplace() {
  const place = await workplace();
  const { search, folder, configure, run } = place;
  await installCrds(plane);
  const team = await createTeam(plane, onTestFinished);
  await configure({
    hub,
    clusters: [hub],
    schedule: 'off',
    certManager: { namespaceSelector: `estate=${team.id}` },
    events: { auth: { token: { env: 'TOKEN' } } },
  });

  async function leaks(): Promise<string[]> {
    for (const command of ['plan', 'status', 'status -o html', 'reconcile -o json'])
      expect([command, (await run(command)).code]).toEqual([command, 1]);
    const sink = await startSink(200);
    const env = { TOKEN: search.plant('event token'), K_SINK: sink.url };
    const serve = await startServe([], { folder, env });
    const headers = {
      authorization: `Bearer ${env.TOKEN}`,
      'content-type': 'application/cloudevents+json',
    };
    const body = JSON.stringify(event({ type: 'dev.knative.sources.ping' }));
    search.saw(
      'the reply',
      await (await fetch(serve.url, { method: 'POST', headers, body })).text(),
    );
    for (const path of ['/status', '/metrics'])
      search.saw(path, await (await fetch(serve.url + path, { headers })).text());
    await eventually('a failure is sent', () =>
      JSON.stringify(sink.received).includes(team.namespace),
    );
    await serve.stop();
    search.saw('the log', serve.logs);
    search.saw('CloudEvents', sink.received);
    search.saw('Kubernetes Events', (await admin.get(`${team.base}/events`)).items);
    for (const plural of ['certificates', 'issuers'])
      for (const { metadata, status } of (
        await admin.get(`${API}/namespaces/${team.namespace}/${plural}`)
      ).items)
        search.saw(`the status of ${metadata.name}`, status);
    for (const secret of (await admin.get(`${team.base}/secrets`)).items) {
      const { name, labels, annotations } = secret.metadata;
      search.plantKeysIn('stored key', valuesOf(secret));
      search.saw(`the metadata of ${name}`, { labels, annotations });
      if (!name.endsWith('-tls')) continue;
      const { cert, ca } = await team.stored(name);
      expect([name, `${cert}${ca}`.includes('PRIVATE KEY')]).toEqual([name, false]);
    }
    return search.leaks();
  }
  return { ...place, team, leaks };
}

test(
  'certManager shows no key from a Secret, wherever in it the key is',
  { timeout: 60_000 },
  async () => {
    const { search, team, run, results, leaks } = await certManagerWorkplace();
    const [ca, other] = [await makeCa(), await makeCa()];
    const cas = {
      pasted: { 'tls.crt': ca.cert + ca.key, 'tls.key': ca.key, 'ca.crt': other.key + ca.cert },
      swapped: { 'tls.crt': ca.key, 'tls.key': ca.cert },
      mislabelled: {
        'tls.crt': ca.cert + ca.key.replaceAll('PRIVATE KEY', 'CERTIFICATE'),
        'tls.key': ca.key,
      },
    };
    for (const [name, data] of Object.entries(cas)) {
      await team.addSecret(name, data, { 'cert-manager.io/allow-direct-injection': 'true' });
      await team.issuer(name, { ca: { secretName: name } });
      await team.certificate(name, { issuerRef: { name }, dnsNames: [`${name}.example.com`] });
    }
    await team.issuer('self');
    await team.issuer('vault', { vault: { auth: { token: search.plant('token of an Issuer') } } });
    await team.addSecret('taken-tls', { 'tls.crt': other.key });
    await team.certificate('taken');
    const password = search.plant('password of a keystore');
    await team.certificate('keystore', { keystores: { jks: { create: true, password } } });
    const hook = await team.webhook('pasted-tls', {
      [`${INJECT}-secret`]: `${team.namespace}/pasted`,
    });

    await run('reconcile');
    for (const name of ['pasted', 'mislabelled', 'taken'])
      expect(await team.ready(name)).toBe('True');
    expect(await team.ready('swapped')).toBe('False IssuerUnavailable');
    expect((await hook.bundle()).trim()).toBe(ca.cert.trim());

    await denySecretsIn(plane, team.namespace, search);
    await eventually('the webhook denies', async () => {
      const trial = await admin.send('POST', `${team.base}/secrets?dryRun=All`, {
        metadata: { name: 'a' },
      });
      return trial.body.message?.includes('echo: ');
    });
    await team.certificate('denied');
    expect(
      (await results('reconcile')).find(({ name }) => name.endsWith('/denied')).message,
    ).toContain('echo: ');

    expect(await leaks()).toEqual([]);
  },
);

test(
  'certManager does not quote a key that is pasted into an object',
  { timeout: 60_000 },
  async () => {
    const { search, team, leaks } = await certManagerWorkplace();
    // The first line is the same in every key.
    const keyIn = async (field: string) => {
      const { key } = await makeCa();
      search.plant(`key in ${field}`, key.split('\n').slice(2).join('\n'));
      return key;
    };
    const fields: Record<string, (key: string) => object> = {
      'issuer-name': (name) => ({ issuerRef: { name } }),
      'cluster-issuer-name': (name) => ({ issuerRef: { name, kind: 'ClusterIssuer' } }),
      'issuer-kind': (kind) => ({ issuerRef: { name: 'self', kind } }),
      usages: (key) => ({ usages: [key] }),
      'field-name': (key) => ({ [key]: true }),
      'label-name': (key) => ({ secretTemplate: { labels: { [key]: '' } } }),
      'secret-name': (secretName) => ({ secretName }),
      'common-name': (commonName) => ({ commonName }),
      'dns-names': (key) => ({ dnsNames: [key] }),
      'private-key': (privateKey) => ({ privateKey }),
      duration: (duration) => ({ duration }),
    };
    await team.issuer('self');
    for (const [name, spec] of Object.entries(fields))
      await team.certificate(name, spec(await keyIn(name)));
    await team.issuer('ca-secret', { ca: { secretName: await keyIn('ca-secret') } });
    await team.issuer('ca-field', { ca: { [await keyIn('ca-field')]: true } });

    expect(await leaks()).toEqual([]);
  },
);
