// What only a long-running process or a Lambda function can show. The commands are in product/.
import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtemp, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { expect, onTestFinished } from 'vitest';
import { bundle } from '../../../scripts/bundle.js';
import { type Access, encode } from '../../support/cluster/client.js';
import { event, post, startSink } from '../../support/events.js';
import { eventually } from '../../support/eventually.js';
import { writeFleet } from '../../support/operator.js';
import { listen } from '../../support/programs/processes.js';
import { useCluster } from '../../support/scenario.js';
import {
  createSearch,
  type Form,
  FORMS,
  type Search,
  startEchoingGateway,
  valuesOf,
} from '../../support/secrecy.js';
import { startServe } from '../../support/serve.js';
import { install } from '../../support/webhook/install.js';

const { plane, admin, test } = await useCluster();
const forms = Object.keys(FORMS) as Form[];
const PING = event({ type: 'dev.knative.sources.ping' });
const events = {
  sinkToken: { env: 'SINK_TOKEN' },
  auth: { token: { env: 'TOKEN' }, readToken: { env: 'READ_TOKEN' } },
};

/** A working cluster `main`, and clusters behind a gateway that quotes what it refuses. */
async function workplace() {
  const search = createSearch();
  const { plant } = search;
  const folder = await mkdtemp(join(plane.folder, 'secrecy-'));
  const shop = await install(plane, { secret: 'empty', targets: ['validating'] });
  onTestFinished(shop.remove);
  const [gateway, sink] = await Promise.all([startEchoingGateway(plane, search), startSink(500)]);
  const { credentials } = plane.product;
  if (!('token' in credentials)) throw new Error('The product signs in with a token');
  plant('working token', credentials.token);
  const at = (server: string): Access => ({
    ...plane.product,
    server,
    credentials: { token: plant('kubeconfig token') },
  });
  const echoing = Object.fromEntries(
    forms.map((form, index) => [form, at(gateway.at([401, 403, 500][index % 3]!, form, 'all'))]),
  );
  return {
    ...{ search, folder, shop, gateway, sink, at, echoing },
    env: {
      TOKEN: plant('event token'),
      READ_TOKEN: plant('read token'),
      SINK_TOKEN: plant('token for the sink'),
      K_SINK: `${sink.url}?token=${plant("token in the sink's address")}`,
    },
    configure: (clusters: Record<string, Access>) =>
      writeFleet(folder, clusters, {
        ...{ events, schedule: 'off', requestTimeout: '60s' },
        certificates: [shop.certificate],
      }),
    async plantStoredKeys(): Promise<number> {
      const { items } = await admin.get(`/api/v1/namespaces/${shop.namespace}/secrets`);
      return search.plantKeysIn('stored key', items.flatMap(valuesOf));
    },
  };
}

/** A queue that takes messages, or refuses them as AWS does a bad signature: by quoting the request. */
async function startQueue(search: Search) {
  const messages: string[] = [];
  const server = createServer(async (request, response) => {
    const { QueueUrl, Entries } = JSON.parse(await text(request));
    search.saw('queue messages', Entries);
    const refuses = QueueUrl.endsWith('/refusing');
    if (!refuses) for (const { MessageBody } of Entries) messages.push(MessageBody);
    const message = `echo: x-amz-security-token:${String(request.headers['x-amz-security-token'])}`;
    response.writeHead(refuses ? 403 : 200, { 'content-type': 'application/x-amz-json-1.0' });
    response.end(JSON.stringify(refuses ? { __type: 'SignatureDoesNotMatch', message } : {}));
  });
  onTestFinished(() => void server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${await listen(server)}`, messages };
}

// It prints more of an error than Lambda's runtime does: every property, and every cause.
const INVOKE = `
const [file, event] = process.argv.slice(1);
const outcome = await import(file)
  .then(({ handler }) => handler(JSON.parse(event), { getRemainingTimeInMillis: () => 120000 }))
  .then((reply) => ({ reply }), (error) => ({ thrown: util.inspect(error, { depth: null }) }));
process.stdout.write(JSON.stringify(outcome) + '\\n', () => process.exit());`;

test('no Lambda handler shows a key or token in a log, metric, reply, message or error', async () => {
  const { search, folder, shop, gateway, sink, at, echoing, env, configure, plantStoredKeys } =
    await workplace();
  const { plant } = search;
  const [queue] = await Promise.all([startQueue(search), bundle('lambda', join(folder, 'task'))]);
  const aws = {
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_ENDPOINT_URL: queue.url,
    AWS_REGION: 'us-east-1',
    AWS_ACCESS_KEY_ID: 'testing',
    AWS_SECRET_ACCESS_KEY: plant('AWS secret key'),
    AWS_SESSION_TOKEN: plant('AWS session token', `IQoJb3${randomBytes(300).toString('base64')}`),
  };
  async function invoke(name: string, input: object, variables: object = {}) {
    const { stdout, stderr } = await promisify(execFile)(
      process.execPath,
      ['--input-type=module', '-e', INVOKE, `./task/${name}.js`, JSON.stringify(input)],
      { cwd: folder, env: { HOME: folder, ...aws, ...env, ...variables } },
    );
    search.saw(`the output of ${name}`, stdout + stderr);
    return { stdout, ...JSON.parse(stdout.trim().split('\n').at(-1)!) };
  }
  const send = (token: string, body: string, rawQueryString = '') =>
    invoke('event', {
      ...{ rawPath: '/', rawQueryString, body },
      headers: { 'content-type': 'application/cloudevents+json', authorization: `Bearer ${token}` },
    });

  await configure({ ...echoing, writes: at(gateway.at(422, 'base64', 'writes')) });
  const swept = await invoke('scheduled', {});
  expect(swept.stdout.match(/echo: /g)?.length).toBeGreaterThan(forms.length);
  expect(swept.stdout).toContain('"_aws"');
  expect(gateway.keysSeen()).toBeGreaterThan(0);

  await configure({ ...echoing, main: plane.product });
  await invoke('scheduled', {}, { CERTROTOR_QUEUE_URL: `${queue.url}/work` });
  const refused = await invoke('scheduled', {}, { CERTROTOR_QUEUE_URL: `${queue.url}/refusing` });
  expect(refused.thrown).toContain('echo: ');
  const stray = plant('token in a stray message');
  const bodies = [...queue.messages, `{"token": ${stray}}`, shop.original.leaf.key];
  plant('key in a stray message', shop.original.leaf.key);
  const Records = bodies.map((body, index) => ({ messageId: String(index), body }));
  const worked = await invoke('worker', { Records });
  expect(worked.stdout).toContain('echo: ');
  expect(worked.reply.batchItemFailures).toContainEqual({
    itemIdentifier: Records.at(-1)!.messageId,
  });
  expect(await plantStoredKeys()).toBeGreaterThan(0);

  const ping = JSON.stringify(PING);
  const replies = [
    await send(env.TOKEN, ping),
    await send(plant('mistyped token'), ping, `token=${plant('mistyped token in a URL')}`),
    await send(env.TOKEN, ping, `token=${env.TOKEN}`),
    await send(env.TOKEN, `{"token": ${stray}}`),
  ];
  expect(replies.map(({ reply }) => reply.statusCode)).toEqual([503, 401, 401, 400]);

  await writeFile(
    join(folder, 'broken.yaml'),
    `events:\n  sinkToken: "${plant('token in YAML')}\n`,
  );
  const failedStarts = [
    await invoke('worker', {}, { CERTROTOR_CONFIG: 'broken.yaml' }),
    await invoke('event', {}, { TOKEN: `${env.TOKEN}\nshort` }),
  ];
  expect(failedStarts).toMatchObject([
    { thrown: expect.stringContaining('broken.yaml') },
    { thrown: expect.stringContaining('events.auth.token') },
  ]);

  expect(JSON.stringify(sink.received)).toContain('echo: ');
  search.saw('CloudEvents', sink.received);
  expect(search.leaks()).toEqual([]);
});

/** An API server whose watches open, and then break with an event that quotes the caller's token. */
async function startBreakingWatches(key: string): Promise<string> {
  const server = createSecureServer(plane.serving, ({ url = '', headers }, response) => {
    const [, fault, form] = url.split('/');
    const message = `echo: ${FORMS[form as Form](headers.authorization!.split(' ')[1]!)} ${key}`;
    const object = { kind: 'Status', code: 500, message };
    const list = { metadata: { resourceVersion: '1' }, items: [] };
    const broken = fault === 'error' ? JSON.stringify({ type: 'ERROR', object }) : message;
    response.writeHead(200, { 'content-type': 'application/json' });
    response.end(`${/watch=/.test(url) ? broken : JSON.stringify(list)}\n`);
  });
  onTestFinished(() => void server.close().closeAllConnections());
  return `https://127.0.0.1:${await listen(server)}`;
}

test('serve --watch shows no key or token, whether a watch repairs, is refused or breaks', async () => {
  const { search, folder, shop, sink, at, echoing, env, configure, plantStoredKeys } =
    await workplace();
  const breaking = await startBreakingWatches(search.plant('key', shop.original.ca.key));
  const failing = {
    ...echoing,
    ...Object.fromEntries(forms.map((form) => [`error-${form}`, at(`${breaking}/error/${form}`)])),
    babble: at(`${breaking}/babble/raw`),
  };
  await configure({ ...failing, main: plane.product });
  const serve = await startServe(['--watch'], { folder, env });
  onTestFinished(serve.kill);

  await eventually('the certificate is issued', async () => (await shop.stored()).cert);
  expect(await plantStoredKeys()).toBeGreaterThan(0);
  for (const name of Object.keys(failing)) {
    await eventually(`the watches of ${name} fail`, () =>
      serve.matching(/watch/).some(({ cluster }) => cluster === name),
    );
  }
  expect(JSON.stringify(serve.matching(/watch/))).toContain('echo: ');

  // kubectl's annotation puts the keys into the metadata, which is what a watch receives.
  const applied = JSON.stringify(await admin.get(shop.secretPath));
  const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': applied };
  await admin.merge(shop.secretPath, { metadata: { annotations } });
  await shop.setBundles('');
  await eventually('the watch repairs it', async () => (await shop.bundles()).every(Boolean));

  // A cluster whose watches never open has no results until it is swept.
  await eventually('a failure is sent', async () => {
    const { headers, body } = post(PING, '/', { authorization: `Bearer ${env.TOKEN}` });
    search.saw('a reply', await (await fetch(serve.url, { method: 'POST', headers, body })).text());
    return JSON.stringify(sink.received).includes('echo: ');
  });
  for (const path of ['/status', '/metrics']) {
    const headers = { authorization: `Basic ${encode(`me:${env.READ_TOKEN}`)}` };
    const page = await (await fetch(serve.url + path, { headers })).text();
    expect(page).toContain('babble');
    search.saw(path, page);
  }
  await serve.stop();
  await plantStoredKeys();
  search.saw('the log', serve.logs);
  search.saw('CloudEvents', sink.received);
  search.saw('Kubernetes Events', await admin.get(`/api/v1/namespaces/${shop.namespace}/events`));
  expect(search.leaks()).toEqual([]);
});
