import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { cp, mkdir, mkdtemp, readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, describe, expect } from 'vitest';
import { bundle } from '../../../scripts/bundle.js';
import { writeFleet } from '../../support/operator.js';
import { ROOT } from '../../support/programs/cache.js';
import { motoBin, startMoto } from '../../support/programs/moto.js';
import { freePort } from '../../support/programs/processes.js';
import { nodeBin, systemProgram } from '../../support/programs/tools.js';
import { useCluster } from '../../support/scenario.js';
import { install } from '../../support/webhook/install.js';

const run = promisify(execFile);
const [unzip, bin24] = await Promise.all([systemProgram('unzip'), nodeBin('24'), motoBin()]);
const node24 = join(bin24, 'node');
const { plane, test } = await useCluster();
const project = join(plane.folder, 'project');
const [moto, shop, inputs] = await Promise.all([
  startMoto(plane.folder),
  install(plane),
  bundle('lambda', join(project, 'dist/bundle/lambda')).then(({ outputs }) =>
    Object.values(outputs).flatMap((output) => Object.keys(output.inputs)),
  ),
]);
afterAll(() => moto.stop());

const TOKEN = randomUUID();
const down = { ...plane.product, server: `https://127.0.0.1:${await freePort()}` };
const clusters = { main: plane.product, down };
const settings = { certificates: [shop.certificate], requestTimeout: '60s' };
await writeFleet(project, clusters, {
  ...settings,
  events: { sinkToken: { env: 'SINK' }, auth: { token: { env: 'TOKEN' } } },
});
await cp(join(ROOT, 'serverless.yml'), join(project, 'serverless.yml'));
await mkdir(join(project, 'clusters'));
for (const stray of ['clusters/prod.yaml', 'tls.key', '.env', 'broken.yaml'])
  await writeFile(join(project, stray), 'stray: true');

/** The resources that CloudFormation would make, with the template's conditions applied. */
function applyConditions({ Conditions, Resources }) {
  const holds = ({ 'Fn::Not': not, 'Fn::Equals': pair }) =>
    not ? !holds(not[0]) : String(pair[0]) === String(pair[1]);
  const resolve = (value) => {
    if (Array.isArray(value)) return value.map(resolve).filter((each) => each !== undefined);
    if (!(value instanceof Object)) return value;
    if (value.Ref === 'AWS::NoValue') return undefined;
    if (value['Fn::If']) {
      const [name, yes, no] = value['Fn::If'];
      return resolve(holds(Conditions[name]) ? yes : no);
    }
    if (value.Type && value.Condition && !holds(Conditions[value.Condition])) return undefined;
    const entries = Object.entries(value).map(([key, each]) => [key, resolve(each)]);
    return Object.fromEntries(entries.filter(([, each]) => each !== undefined));
  };
  return resolve(Resources);
}

async function pack(...parameters: string[]) {
  const output = await mkdtemp(join(plane.folder, 'package-'));
  const osls = join(ROOT, 'node_modules/osls/bin/serverless.js');
  const flags = parameters.map((each) => `--param=${each}`);
  await run(process.execPath, [osls, 'package', '--package', output, ...flags], {
    cwd: project,
    env: { ...moto.env, HOME: plane.folder, SLS_TELEMETRY_DISABLED: '1', TOKEN },
  }).catch((error) => Promise.reject(new Error(`${error.stdout}${error.stderr}`)));
  const task = join(output, 'task');
  await run(unzip, ['-q', join(output, 'certrotor.zip'), '-d', task]);
  const text = await readFile(join(output, 'cloudformation-template-update-stack.json'), 'utf8');
  return { task, text, resources: applyConditions(JSON.parse(text)) };
}

const plain = await pack('files=kubeconfig');
const full = await pack(
  ...['files=kubeconfig', 'fanOut=true', 'subnets=subnet-a,subnet-b', 'securityGroups=sg-a'],
  ...['secretsPrefix=fleet/', 'alarmTopic=arn:aws:sns:us-east-1:123456789012:pager'],
  ...['schedule=rate(1 hour)', 'eventConcurrency=5', 'eventsPerSecond=7'],
);

const INVOKE = `
const [path, event, time] = process.argv.slice(1);
const [, file, name] = /(.*)\\.(\\w+)$/.exec(path);
const handler = (await import('./' + file + '.js'))[name];
const reply = await handler(JSON.parse(event), { getRemainingTimeInMillis: () => Number(time) });
process.stdout.write(JSON.stringify({ reply }) + '\\n', () => process.exit());`;

/** Calls a packaged handler on Node 24, by the name and with the variables that the template gives. */
async function invoke(name: string, event: object, env: object = {}, time = 120_000) {
  const { Handler, Environment } = full.resources[`${name}LambdaFunction`].Properties;
  const { stdout, stderr } = await run(
    node24,
    ['--input-type=module', '-e', INVOKE, Handler, JSON.stringify(event), String(time)],
    {
      cwd: full.task,
      env: { ...moto.env, ...Environment.Variables, CERTROTOR_QUEUE_URL: '', ...env },
    },
  );
  expect(stdout).not.toContain(TOKEN);
  expect(stderr).not.toContain('Warning');
  const lines = stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  return { reply: lines.at(-1).reply, figures: lines.find((line) => line._aws) };
}

async function aws(service: string, target: string, input: object) {
  const response = await fetch(moto.endpoint, {
    method: 'POST',
    headers: {
      'content-type': 'application/x-amz-json-1.0',
      'x-amz-target': target,
      authorization: `AWS4-HMAC-SHA256 Credential=testing/20250101/us-east-1/${service}/aws4_request`,
    },
    body: JSON.stringify(input),
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const sqs = (action: string, input: object) => aws('sqs', `AmazonSQS.${action}`, input);
for (const [name, SecretString] of Object.entries({ TOKEN, SINK: randomUUID() }))
  await aws('secretsmanager', 'secretsmanager.CreateSecret', {
    Name: `certrotor/tokens/${name}`,
    SecretString,
  });

const receive = async (QueueUrl: string) =>
  (await sqs('ReceiveMessage', { QueueUrl, MaxNumberOfMessages: 10 })).Messages ?? [];
const request = (cluster: string) =>
  JSON.stringify({
    specversion: '1.0',
    id: '1',
    source: 'test',
    type: 'certrotor.reconcile',
    cluster,
  });
const post = (rawQueryString: string, headers: object = {}) => ({
  rawPath: '/',
  rawQueryString,
  headers: { 'content-type': 'application/cloudevents+json', ...headers },
  body: Buffer.from(request('main')).toString('base64'),
  isBase64Encoded: true,
});
const ofType = ({ resources }, type: string) =>
  Object.values<{ Type: string; Properties }>(resources)
    .filter(({ Type }) => Type === `AWS::${type}`)
    .map(({ Properties }) => Properties);
const allowed = ({ resources }, role: string) =>
  resources[role].Properties.Policies.flatMap((policy) => policy.PolicyDocument.Statement)
    .filter(({ Effect }) => Effect === 'Allow')
    .flatMap(({ Action }) => Action);

async function wipe() {
  await shop.setBundles('');
  await shop.untilRefused();
}

describe('the package', () => {
  test('holds the bundle and the named files, and nothing that lay beside them', async () => {
    expect((await readdir(plain.task)).sort()).toEqual(['certrotor.yaml', 'dist', 'kubeconfig']);
  });

  test("leaves out client-node's generated API classes", () => {
    expect(inputs.filter((path) => path.endsWith('client-node/dist/config.js'))).toHaveLength(1);
    expect(inputs.filter((path) => /client-node.*(Api|API)\.js$/.test(path))).toEqual([]);
  });

  test('is refused for a bad configuration', async () => {
    await expect(pack('config=broken.yaml')).rejects.toThrow(/broken\.yaml:1:1/);
  });
});

describe('the template', () => {
  test('only names the tokens, and lets each function read its own', () => {
    const tokensOf = (name: string) => [
      full.resources[`${name}LambdaFunction`].Properties.Environment.Variables.CERTROTOR_TOKENS,
      JSON.stringify(full.resources[`${name}Role`]).match(/(?<=:certrotor\/tokens\/)[^"]+/g),
    ];
    expect(['Scheduled', 'Worker', 'Event'].map(tokensOf)).toEqual([
      ['SINK', ['SINK-??????']],
      ['SINK', ['SINK-??????']],
      ['TOKEN,SINK', ['TOKEN-??????', 'SINK-??????']],
    ]);
    expect(full.text).not.toContain(TOKEN);
    expect(full.text).not.toContain('{{resolve');
  });

  test('fits the alarms to the schedule and the lifetimes', () => {
    const periods = ({ resources }) =>
      ['Failures', 'Unreached', 'Unknown', 'Silence'].map((name) => {
        const { Period, EvaluationPeriods } = resources[`${name}Alarm`].Properties;
        return `${EvaluationPeriods} of ${Period}`;
      });
    expect(plain.resources.ExpiryAlarm.Properties.Threshold).toBe(604_800);
    expect(periods(plain)).toEqual(['2 of 300', '3 of 300', '12 of 300', '1 of 1800']);
    expect(periods(full)).toEqual(['2 of 3600', '3 of 3600', '1 of 3600', '1 of 7200']);
  });

  test('keeps a dead letter long enough to raise the alarm, and not long after', () => {
    const { VisibilityTimeout, RedrivePolicy } = full.resources.Queue.Properties;
    const tries = VisibilityTimeout * RedrivePolicy.maxReceiveCount;
    const visible = full.resources.DeadLetterQueue.Properties.MessageRetentionPeriod - tries;
    // An idle queue may take 15 minutes to report again.
    expect(visible).toBeGreaterThan(900 + full.resources.DeadLettersAlarm.Properties.Period);
    expect(visible).toBeLessThan(7200);
  });

  test('throttles the endpoint, and reserves concurrency only when asked', () => {
    const limits = ({ resources }) => [
      Number(resources.HttpApiStage.Properties.DefaultRouteSettings.ThrottlingRateLimit),
      resources.EventLambdaFunction.Properties.ReservedConcurrentExecutions,
      resources.ScheduledLambdaFunction.Properties.ReservedConcurrentExecutions,
    ];
    expect(limits(plain)).toEqual([20, undefined, undefined]);
    expect(limits(full)).toEqual([7, 5, 1]);
  });

  test('gives each function only its own rights', () => {
    const onQueues = (role: string) => allowed(full, role).filter((each) => /^sqs/.test(each));
    expect(ofType(full, 'IAM::Role')).toHaveLength(3);
    for (const name of ['Scheduled', 'Event', 'Worker'])
      expect(full.resources[`${name}LambdaFunction`].Properties.Role['Fn::GetAtt'][0]).toBe(
        `${name}Role`,
      );
    expect(onQueues('ScheduledRole')).toEqual(['sqs:SendMessage']);
    expect(onQueues('EventRole')).toEqual([]);
    expect(onQueues('WorkerRole')).toEqual([
      'sqs:ReceiveMessage',
      'sqs:DeleteMessage',
      'sqs:GetQueueAttributes',
    ]);
    expect(allowed(plain, 'ScheduledRole').join()).not.toMatch(/sqs|ec2|\*/);
    expect(full.text).toContain(':secret:fleet/*');
  });

  test('lets every function assume the configured roles, and none by default', async () => {
    const eksRoles = ['arn:aws:iam::*:role/certrotor'];
    const argo = { hub: { eks: { name: 'hub' } }, clusters: [{ argocd: {}, allow: { eksRoles } }] };
    await writeFile(join(project, 'eks.json'), JSON.stringify({ ...settings, ...argo }));
    const eks = await pack('config=eks.json', 'fanOut=true');
    for (const role of ['ScheduledRole', 'EventRole', 'WorkerRole']) {
      const added = allowed(eks, role).filter((each) => !allowed(full, role).includes(each));
      expect(added).toEqual(['sts:AssumeRole', 'eks:DescribeCluster']);
    }
    expect(eks.text).toContain(eksRoles[0]);
  });

  test('has queues and a VPC only when asked', () => {
    expect(ofType(plain, 'SQS::Queue')).toEqual([]);
    expect(ofType(plain, 'Lambda::Function').map((each) => each.VpcConfig)).toEqual([
      undefined,
      undefined,
    ]);
    expect(ofType(full, 'Lambda::Function').map((each) => each.VpcConfig.SubnetIds)).toEqual(
      Array(3).fill({ 'Fn::Split': [',', 'subnet-a,subnet-b'] }),
    );
    expect(allowed(full, 'EventRole')).toContain('ec2:CreateNetworkInterface');
  });

  test('refers to no resource that a condition leaves out', () => {
    for (const { resources } of [plain, full]) {
      const references = JSON.stringify(resources).matchAll(/"(?:Ref":|Fn::GetAtt":\[)"(\w+)"/g);
      expect(Object.keys(resources)).toEqual(
        expect.arrayContaining([...references].map(([, name]) => name)),
      );
    }
  });
});

describe('the packaged handlers', () => {
  test('the schedule repairs a caBundle and emits every figure that an alarm reads', async () => {
    await wipe();
    const { figures } = await invoke('Scheduled', {});
    await shop.untilWorking();

    expect(figures).toMatchObject({ Sweeps: 1, Failures: 1, Unreached: 0 });
    const [{ Namespace, Metrics, Dimensions }] = figures._aws.CloudWatchMetrics;
    const alarms = ofType(full, 'CloudWatch::Alarm').filter((each) => each.Namespace === Namespace);
    expect(alarms).toHaveLength(6);
    // No credential is renewed here. A unit test holds that figure's name to its alarm.
    const emitted = [...Metrics.map(({ Name }) => Name), 'SecondsToCredentialExpiry'];
    for (const alarm of alarms) {
      expect(emitted).toContain(alarm.MetricName);
      expect(alarm.Dimensions).toEqual(
        Dimensions[0].map((Name) => ({ Name, Value: figures[Name] })),
      );
      expect(alarm.AlarmActions).toEqual(['arn:aws:sns:us-east-1:123456789012:pager']);
    }
  });

  test('a bad configuration fails the start and names the place', async () => {
    const env = { CERTROTOR_CONFIG: join(project, 'broken.yaml') };
    await expect(invoke('Scheduled', {}, env)).rejects.toThrow(/broken\.yaml:1:1/);
  });

  test('a token that cannot be read fails the start and is named, unless its variable is set', async () => {
    const env = { CERTROTOR_TOKENS_PREFIX: 'elsewhere/', SINK: 'given' };
    await expect(invoke('Event', post(''), env)).rejects.toThrow(
      /the AWS secret elsewhere\/TOKEN cannot be read: .*ResourceNotFound/,
    );
    expect((await invoke('Event', post(''), { ...env, TOKEN })).reply.statusCode).toBe(401);
  });

  test('the endpoint acts on a base64 event, with the token in a header and not in the query', async () => {
    await wipe();
    expect((await invoke('Event', post(`token=${TOKEN}`))).reply.statusCode).toBe(401);
    expect((await shop.bundles()).join('')).toBe('');
    const authorization = `Bearer ${TOKEN}`;
    expect((await invoke('Event', post('', { authorization }))).reply.statusCode).toBe(204);
    await shop.untilWorking();
  });

  test('the endpoint is closed until authentication is set up or switched off', async () => {
    const folder = await mkdtemp(join(plane.folder, 'open-'));
    const env = { CERTROTOR_CONFIG: join(folder, 'certrotor.yaml') };
    await writeFleet(folder, clusters, settings);
    expect((await invoke('Event', post(''), env)).reply.statusCode).toBe(403);
    await writeFleet(folder, clusters, {
      ...settings,
      events: { auth: { insecureAllowAnonymous: true } },
    });
    expect((await invoke('Event', post(''), env)).reply.statusCode).toBe(204);
  });

  test('fan-out issues a certificate, and only what keeps failing becomes a dead letter', async () => {
    const dead = (await sqs('CreateQueue', { QueueName: 'dead' })).QueueUrl;
    const { maxReceiveCount } = full.resources.Queue.Properties.RedrivePolicy;
    const deadLetterTargetArn = 'arn:aws:sqs:us-east-1:123456789012:dead';
    const RedrivePolicy = JSON.stringify({ deadLetterTargetArn, maxReceiveCount });
    const { QueueUrl } = await sqs('CreateQueue', {
      QueueName: 'work',
      Attributes: { RedrivePolicy, VisibilityTimeout: '600' },
    });
    const fresh = await install(plane, { secret: 'absent' });
    const folder = await mkdtemp(join(plane.folder, 'fresh-'));
    await writeFleet(folder, clusters, { ...settings, certificates: [fresh.certificate] });
    const env = { CERTROTOR_CONFIG: join(folder, 'certrotor.yaml'), CERTROTOR_QUEUE_URL: QueueUrl };

    await invoke('Scheduled', {}, env);
    expect((await fresh.stored()).cert).toBe('');
    await sqs('SendMessage', { QueueUrl, MessageBody: 'poison' });
    // What Lambda's poller does, without the wait.
    for (let batch; (batch = await receive(QueueUrl)).length > 0;) {
      const Records = batch.map(({ MessageId, Body }) => ({ messageId: MessageId, body: Body }));
      const { reply, figures } = await invoke('Worker', { Records }, env);
      expect(figures.Failures).toBe(1);
      for (const { MessageId, ReceiptHandle } of batch) {
        const failed = reply.batchItemFailures.some((each) => each.itemIdentifier === MessageId);
        if (failed)
          await sqs('ChangeMessageVisibility', { QueueUrl, ReceiptHandle, VisibilityTimeout: 0 });
        else await sqs('DeleteMessage', { QueueUrl, ReceiptHandle });
      }
    }

    await fresh.pod.restart();
    await fresh.untilWorking();
    await fresh.remove();
    expect((await receive(dead)).map(({ Body }) => Body).sort()).toEqual([
      'poison',
      expect.stringContaining('"cluster":"down"'),
    ]);
  });

  test('a worker that is out of time hands its messages back', async () => {
    const Records = [{ messageId: 'late', body: request('main') }];
    const { reply, figures } = await invoke('Worker', { Records }, {}, 0);
    expect(reply).toEqual({ batchItemFailures: [{ itemIdentifier: 'late' }] });
    expect(figures).toMatchObject({ Unreached: 1, Failures: 0 });
  });
});
