// Restarts that are held, blocked or asked for, with the rights that `manifests` prints.
import { X509Certificate } from 'node:crypto';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { confinedUser } from '../support/cluster/rbac.js';
import { eventually } from '../support/eventually.js';
import { useNode } from '../support/node/use.js';
import { deployWebhook, type Shape, SURGE } from '../support/node/workloads.js';
import { createOperator } from '../support/operator.js';
import { fingerprints, trusts } from '../support/pki.js';
import { DUE } from '../support/webhook/product-shapes.js';
import { underTraffic } from '../support/webhook/traffic.js';

const MINUTE = 60_000;
const EXPIRED = { days: [-300, -1] } as const;
const RECREATE = { strategy: { type: 'Recreate' } };
const node = await useNode();
const KUBECONFIG = join(node.folder, 'admin.kubeconfig');

async function managed(namespace: string, shape: Shape, settings: object = {}) {
  const webhook = await deployWebhook(node, namespace, { leaf: DUE, ...shape });
  const { access, grant } = await confinedUser(node, namespace);
  const certificates = [{ ...webhook.certificate, ...settings }];
  const cli = await createOperator(node.folder, { main: access }, { certificates }, grant);
  await (shape.leaf === EXPIRED ? webhook.untilRefuses() : webhook.untilAdmits());

  /** As someone would who pastes the commands of a message into a shell. */
  const paste = (message = '') => {
    const commands = message.split('\n').filter((line) => line.startsWith('  '));
    expect(commands).not.toEqual([]);
    return node.run('env', `KUBECONFIG=${KUBECONFIG}`, 'sh', '-ec', commands.join('\n'));
  };
  const untilHealthy = () =>
    eventually(
      'it is Healthy',
      async () => (await cli.run('reconcile')).result?.state === 'Healthy',
    );
  const end = Date.parse(new X509Certificate(await webhook.entry('tls.crt')).validTo);
  return { ...webhook, cli, paste, untilHealthy, end };
}

const HELD: [string, Shape, object, RegExp][] = [
  [
    'recreate',
    { reads: 'subPath', spec: RECREATE, admitsItself: true },
    {},
    /Recreate.*refuse its new pod/,
  ],
  ['lone-set', { reads: 'subPath', kind: 'StatefulSet' }, {}, /last ready pod/],
  ['lone-daemon', { reads: 'env', kind: 'DaemonSet' }, {}, /last ready pod/],
  ['paused', { reads: 'env' }, { restart: ['deployment/webhook'] }, /is paused/],
  ['on-delete', { reads: 'env', kind: 'StatefulSet', replicas: 2 }, {}, /OnDelete/],
];
const LATER: Record<string, object> = {
  paused: { paused: true },
  'on-delete': { updateStrategy: { type: 'OnDelete', rollingUpdate: null } },
};

test.concurrent.for(HELD)(
  'a restart that would do harm or nothing is held, and its commands mend that: %s',
  async ([namespace, shape, settings, cause]) => {
    const { cli, admit, paste, untilHealthy, workload, path, end } = await managed(
      namespace,
      shape,
      settings,
    );
    await node.admin.merge(path, { spec: LATER[namespace] ?? {} });
    const { template } = (await workload()).spec;
    let message = '';

    const { failures } = await underTraffic(
      [admit],
      async () => {
        await cli.succeed('reconcile');
        cli.advance(11 * MINUTE);
        for (const command of ['reconcile --wait', 'status']) {
          const { result } = await cli.succeed(command);
          expect(result).toMatchObject({ state: 'Due', reason: 'StaleCertificateServed' });
          expect(result).toHaveProperty(
            'notAfter',
            new Date(end).toISOString().replace('.000', ''),
          );
          expect((message = result!.message)).toMatch(cause);
        }
      },
      100,
    );

    expect(failures).toEqual([]);
    expect((await workload()).spec.template).toEqual(template);
    await paste(message);
    await untilHealthy();
  },
);

test.concurrent('the command for a restart that is pending carries it out', async () => {
  const { cli, certificate, restarts } = await managed(
    'pending',
    { reads: 'env' },
    { restart: 'never' },
  );
  await cli.succeed('reconcile');
  await cli.configure({ certificates: [certificate] });
  const { result } = await cli.succeed('status');
  expect(result?.reason).toBe('RestartPending');
  await cli.follow(result?.message);
  expect([await restarts(), (await cli.succeed('status')).result?.state]).toEqual([1, 'Healthy']);
});

test.concurrent.for([
  ['short-gap', false, 1],
  ['lasting-gap', true, 0],
] as const)(
  'just before the old leaf ends a lone pod is restarted, unless it could not come back: %s',
  async ([namespace, admitsItself, expected]) => {
    const shape = { reads: 'subPath', spec: RECREATE, admitsItself } as const;
    const { cli, restarts, untilRolledOut, untilAdmits, end } = await managed(namespace, shape);
    await cli.succeed('reconcile');

    cli.advance(end - 9 * MINUTE - Date.now());
    await cli.run('reconcile');

    expect(await restarts()).toBe(expected);
    await untilRolledOut();
    await untilAdmits();
  },
);

test.concurrent.for([
  ['dead-deployment', { replicas: 2 }],
  ['dead-recreate', { spec: RECREATE }],
  ['dead-set', { kind: 'StatefulSet', replicas: 2 }],
  ['dead-daemon', { kind: 'DaemonSet', spec: SURGE }],
] as const)(
  'breakDeadlock gets an expired webhook past its own pods and workload: %s',
  async ([namespace, more]) => {
    const shape = { reads: 'once', leaf: EXPIRED, admitsItself: true, ...more } as const;
    const { cli, checking, untilAdmits, untilHealthy, restarts } = await managed(namespace, shape, {
      breakDeadlock: true,
    });
    const { webhooks } = await checking();

    const { result } = await cli.run('reconcile');

    const reasons = result?.actions.map(({ reason }) => reason);
    expect(reasons, result?.message).toEqual(
      expect.arrayContaining(['GapOpened', 'Restarted', 'GapClosed']),
    );
    await untilHealthy();
    await untilAdmits();
    expect((await checking()).webhooks).toEqual(webhooks);
    expect(await restarts()).toBe(1);
  },
);

test.concurrent(
  'without breakDeadlock it is a deadlock, whose commands delete no pod and get out',
  async () => {
    const shape = { reads: 'once', leaf: EXPIRED, admitsItself: true } as const;
    const { cli, paste, untilHealthy, untilAdmits, restarts } = await managed('by-hand', shape);

    for (const command of ['reconcile', 'status'])
      expect(await cli.run(command)).toMatchObject({
        code: 1,
        result: { reason: 'AdmissionDeadlock' },
      });

    const { message } = (await cli.run('status')).result!;
    expect([message.includes('delete'), await restarts()]).toEqual([false, 0]);
    await paste(message);
    await untilHealthy();
    await untilAdmits();
  },
);

test.concurrent.for([
  ['lone-recreate', { spec: RECREATE }],
  ['lone-stateful', { kind: 'StatefulSet' }],
] as const)(
  'the way out of a deadlock on the Secret fails closed again only once the new pod serves: %s',
  async ([namespace, more]) => {
    const shape = { reads: 'once', leaf: EXPIRED, admitsItself: true, ...more } as const;
    const { cli, checking, untilAdmits, restarts } = await managed(namespace, shape);
    const secrets = `/api/v1/namespaces/${namespace}/secrets?dryRun=All`;
    await node.admin.patch(
      `/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/${namespace}`,
      [{ op: 'add', path: '/webhooks/0/rules/1/resources/-', value: 'secrets' }],
    );
    await eventually('it refuses Secrets', () =>
      node.admin.create(secrets, { metadata: { name: 'any' } }).then(() => '', String),
    );
    const { result } = await cli.run('reconcile');
    expect(result?.message).toMatch(/guards Secrets.*certrotor reconcile --wait/s);

    cli.setEnvironment({ KUBECONFIG });
    await cli.follow(result?.message);

    expect((await cli.succeed('status')).result?.state).toBe('Healthy');
    expect((await checking()).webhooks[0].failurePolicy).toBe('Fail');
    expect(await restarts()).toBe(1);
    await untilAdmits();
  },
);

test.concurrent(
  'a webhook whose last pod was deleted, and that refuses the next, gets one',
  async () => {
    const shape = { reads: 'reloads', admitsItself: true, leaf: {} } as const;
    const { cli, certificate, untilRefuses, untilAdmits, untilHealthy } = await managed(
      'no-pod',
      shape,
    );
    await cli.succeed('reconcile');
    // Until a pod has stopped it may yet admit its successor.
    await node.kubectl('-n', 'no-pod', 'scale', 'deployment/webhook', '--replicas=0');
    await node.kubectl('-n', 'no-pod', 'wait', '--for=delete', 'pod', '--all');
    await untilRefuses();
    await node.kubectl('-n', 'no-pod', 'scale', 'deployment/webhook', '--replicas=1');
    cli.advance(6 * MINUTE);
    await eventually(
      'it is a deadlock',
      async () => (await cli.run('status')).result?.reason === 'AdmissionDeadlock',
    );

    await cli.configure({ certificates: [{ ...certificate, breakDeadlock: true }] });

    await untilHealthy();
    await untilAdmits();
  },
);

test.concurrent(
  "a restart whose pod is refused is Broken with the workload's condition, and fails no call",
  async () => {
    const { cli, admit, paste, namespace } = await managed('stuck', { reads: 'env' });
    const quota = { metadata: { name: 'one' }, spec: { hard: { pods: '1' } } };
    await node.admin.create(`/api/v1/namespaces/${namespace}/resourcequotas`, quota);

    const { failures } = await underTraffic(
      [admit],
      async () => {
        const { code, result } = await cli.run('reconcile --wait');
        expect([code, result?.reason]).toEqual([1, 'RestartFailed']);
        expect(result?.message).toMatch(/ReplicaFailure.*quota/);
        expect(await paste(result?.message)).toContain('ReplicaFailure');
      },
      100,
    );

    expect(failures).toEqual([]);
  },
);

test.concurrent.for([
  ['leak-once', { reads: 'once', replicas: 2, admitsItself: true }, 1],
  ['leak-reloads', { reads: 'reloads', kind: 'StatefulSet' }, 0],
] as const)(
  'after a leak, two commands replace the CA, and no call fails: %s',
  async ([namespace, shape, expected]) => {
    const { cli, admit, entry, bundle, restarts } = await managed(namespace, {
      ...shape,
      leaf: {},
    });
    const leaked = await entry('tls.crt');

    const { failures } = await underTraffic(
      [admit],
      async () => {
        await cli.succeed(`rotate ${namespace} --ca --wait`);
        const { result } = await cli.succeed(`retire ${namespace} --wait`);
        expect(result?.state).toBe('Healthy');
      },
      50,
    );

    expect(failures).toEqual([]);
    expect([fingerprints(await bundle()).length, trusts(await bundle(), leaked)]).toEqual([
      1,
      false,
    ]);
    expect(await restarts()).toBe(expected);
  },
);
