// Draws faults along the whole way of a call, and holds every command against a real API server.
import { expect } from 'vitest';
import { API, INJECT, installCrds } from '../../support/cert-manager.js';
import { encode } from '../../support/cluster/client.js';
import { createEstate } from '../../support/discovery.js';
import { eventually } from '../../support/eventually.js';
import type { Outcome } from '../../support/operator.js';
import { makeCa, makeLeaf, type Pair, type PairOptions } from '../../support/pki.js';
import { useCluster } from '../../support/scenario.js';
import { startServe } from '../../support/serve.js';
import { tlsData } from '../../support/webhook/product-shapes.js';
import { type Replicas, runReplicas, untilAllInForce } from '../../support/webhook/replicas.js';
import { generator, type Random, seeds } from '../../unit/certificates/model/scheduler.js';

const { plane, admin, test } = await useCluster();
const { network } = plane;
await installCrds(plane);

const MODES = ['listed', 'discovered', 'Certificate'] as const;
const SERVERS = 9;

interface Drawn extends Replicas {
  readonly mode: (typeof MODES)[number];
  readonly ca: Pair;
  /** The Service that its webhook calls. */
  service: string;
}

type Fault = (server: Drawn, pod: string) => Promise<unknown>;

const leaf = ({ ca, host }: Drawn, options: PairOptions = {}) =>
  makeLeaf(ca, { names: [host], ...options });
const EXPIRED: PairOptions = { days: [-30, -0.5] };

async function editService({ base, namespace }: Drawn, spec: object): Promise<void> {
  await admin.merge(`${base}/services/hook`, { spec });
  await network.sync(namespace);
}

const setSecret = async (server: Drawn, pair: Pair) =>
  admin.merge(`${server.base}/secrets/tls`, { stringData: tlsData(pair) });

/** A server gets at most one of each layer. */
const FAULTS: Record<string, Record<string, Fault>> = {
  secret: {
    'an expired leaf that no pod has loaded': async (server) =>
      setSecret(server, await leaf(server, EXPIRED)),
    'an expired leaf that a pod has loaded': async (server, pod) => {
      await setSecret(server, await leaf(server, EXPIRED));
      await server.start(pod);
    },
    'the key of another': async (server) => {
      await admin.merge(`${server.base}/secrets/tls`, {
        stringData: { 'tls.key': (await leaf(server)).key },
      });
    },
    deleted: ({ base }) => admin.delete(`${base}/secrets/tls`),
  },
  pod: {
    'an older leaf': async (server, pod) =>
      server.start(pod, await leaf(server, { days: [-100, 200] })),
    'an expired leaf': async (server, pod) => server.start(pod, await leaf(server, EXPIRED)),
    'a leaf for another name': async (server, pod) =>
      server.start(pod, await leaf(server, { names: ['other.test'] })),
    "another instance's": async (server) =>
      server.start('other-0', await makeLeaf(await makeCa(), { names: [server.host] }), {}),
    'a closed port': ({ namespace }, pod) =>
      network.run(namespace, pod, 'refuses', { mounts: [{ secretName: 'tls' }] }),
  },
  endpoint: {
    'one is not ready': ({ namespace, pods }, pod) =>
      network.run(namespace, pod, pods.get(pod)!.port, {
        ready: false,
        mounts: [{ secretName: 'tls' }],
      }),
    'a firewall': async ({ namespace, set }, pod) => {
      network.firewall(namespace, pod);
      await set('timeoutSeconds', 1);
    },
  },
  caBundle: {
    wiped: ({ set }) => set('clientConfig/caBundle', ''),
    'of another CA': async ({ set }) => set('clientConfig/caBundle', encode((await makeCa()).cert)),
    'not PEM': ({ set }) => set('clientConfig/caBundle', encode('\n')),
  },
  service: {
    'another targetPort': (server) =>
      editService(server, { ports: [{ port: 443, targetPort: 8443 }] }),
    'another selector': (server) => editService(server, { selector: { app: 'other' } }),
    deleted: ({ base }) => admin.delete(`${base}/services/hook`),
  },
  caller: {
    'another port': ({ set }) => set('clientConfig/service/port', 8443),
    'another Service': (server) =>
      server.set('clientConfig/service/name', (server.service = 'absent')),
    'no rules': ({ set }) => set('rules', []),
  },
};

async function install(
  namespace: string,
  base: string,
  mode: Drawn['mode'],
  { pick }: Random,
): Promise<Drawn> {
  const ca = await makeCa();
  const names = [`hook.${namespace}.svc`];
  const create = (name: string, stringData: object) =>
    admin.create(`${base}/secrets`, { metadata: { name }, stringData });
  const ask = (kind: string, name: string, spec: object) =>
    admin.create(`${API}/namespaces/${namespace}/${kind.toLowerCase()}s`, {
      apiVersion: 'cert-manager.io/v1',
      kind,
      metadata: { name },
      spec,
    });

  const count = pick([1, 2, 3]);
  if (mode !== 'Certificate') {
    await create('tls', {
      ...tlsData(await makeLeaf(ca, { names })),
      'ca.crt': ca.cert,
      'ca.key': ca.key,
    });
    return {
      ...(await runReplicas(plane, namespace, { count, caBundle: ca.cert })),
      mode,
      ca,
      service: 'hook',
    };
  }
  await create('root', tlsData(ca));
  await ask('Issuer', 'root', { ca: { secretName: 'root' } });
  await ask('Certificate', 'serving', {
    secretName: 'tls',
    issuerRef: { name: 'root' },
    dnsNames: names,
    privateKey: { algorithm: 'ECDSA' },
  });
  const annotations = { [INJECT]: `${namespace}/serving` };
  return {
    ...(await runReplicas(plane, namespace, { count, annotations })),
    mode,
    ca,
    service: 'hook',
  };
}

const calledAs = ({ namespace, service }: Drawn) => `${namespace}/${service}`;

function nameOf(server: Drawn): string {
  if (server.mode === 'discovered') return calledAs(server);
  return server.mode === 'listed' ? server.namespace : `${server.namespace}/serving`;
}

/** Only who keeps the certificate knows that a pod is still in time to reload. To `scan` it is Due. */
const asScanSays = ({ state, reason }: { state?: string; reason?: string } = {}) =>
  state === 'Rotating' && reason === 'AwaitingReload' ? 'Due' : state;

test.for(seeds(3, 12))(
  'all commands and the metrics agree with the API server, with seed %i',
  async (seed, { onTestFinished }) => {
    const random = generator(seed);
    const estate = await createEstate(plane, onTestFinished, {});
    const { cli } = estate;

    const servers: Drawn[] = [];
    for (let index = 0; index < SERVERS; index++) {
      const { namespace, base } = await estate.tenant(`s${index}`);
      const server = await install(namespace, base, random.pick([...MODES]), random);
      onTestFinished(server.stop);
      servers.push(server);
    }
    await estate.configure(
      { mode: 'manage' },
      {
        schedule: '0 0 29 2 *',
        certManager: { namespaceSelector: `estate=${estate.id}` },
        certificates: servers
          .filter(({ mode }) => mode === 'listed')
          .map(({ namespace }) => ({
            name: namespace,
            secret: `${namespace}/tls`,
            service: `${namespace}/hook`,
          })),
      },
    );
    await cli.succeed('reconcile');
    for (const { pods } of servers)
      for (const pod of pods.values()) if (!pod.serving()) await pod.restart();
    expect(
      (await cli.succeed('reconcile')).results.filter(({ state }) => state !== 'Healthy'),
    ).toEqual([]);

    const drawn = new Map<Drawn, string[]>();
    for (const server of servers) {
      const pod = random.pick([...server.pods.keys()]);
      const faults: string[] = [];
      for (const [layer, choices] of Object.entries(FAULTS)) {
        if (!random.chance(0.22)) continue;
        const [name, fault] = random.pick(Object.entries(choices));
        faults.push(`${layer}: ${name}`);
        await fault(server, pod);
      }
      drawn.set(server, faults);
    }

    const told: Outcome['results'][number][] = [];

    /** `states` gives each command's state for a server. */
    async function expectAgreement(
      when: string,
      states: Record<string, (server: Drawn) => string | undefined>,
    ) {
      await untilAllInForce(plane);
      for (const server of servers) {
        const truth = await server.admissions();
        const said = Object.fromEntries(
          Object.entries(states).map(([command, stateOf]) => [command, stateOf(server)]),
        );
        const context = `${when}: ${nameOf(server)} (${server.mode}) with [${drawn.get(server)!.join('; ')}]: ${truth}\n${JSON.stringify(said)}\n${JSON.stringify(
          told
            .filter(({ name }) => name.startsWith(server.namespace))
            .map(({ reason, message }) => [reason, message]),
          null,
          1,
        )}`;
        const allowed = {
          admitted: ['Healthy', 'Due'],
          'not called': ['Skipped', 'Due', 'Broken'],
        }[truth] ?? ['Broken'];
        expect.soft(allowed, context).toEqual(expect.arrayContaining(Object.values(said)));
        // Where nothing is called, scan has no verdict on the Secret that certrotor keeps all the same.
        const { scan, ...others } = said;
        const compared =
          truth === 'not called' ? Object.values(others) : [scan, ...Object.values(others)];
        expect.soft(new Set(compared).size, context).toBe(1);
        if (drawn.get(server)!.length === 0) expect.soft(scan, context).toBe('Healthy');
      }
    }
    function by({ results }: Outcome, name = nameOf) {
      told.push(...results);
      return (server: Drawn) => asScanSays(results.find((result) => result.name === name(server)));
    }

    await expectAgreement('before any repair', {
      scan: by(await cli.run('scan'), calledAs),
      status: by(await cli.run('status')),
      plan: by(await cli.run('plan')),
    });

    const reconciled = await cli.run('reconcile');
    const serve = await startServe([], cli);
    onTestFinished(serve.kill);
    const metrics = await eventually('serve has swept', async () => {
      const text = await (await fetch(`${serve.url}/metrics`)).text();
      return /^certrotor_sweep_success_timestamp_seconds [1-9]/m.test(text) && text;
    });
    await expectAgreement('after a reconcile', {
      reconcile: by(reconciled),
      metrics: (server) =>
        asScanSays(
          new RegExp(
            `^certrotor_state.*name="${nameOf(server)}",state="(?<state>\\w+)",reason="(?<reason>\\w+)"`,
            'm',
          ).exec(String(metrics))?.groups,
        ),
      scan: by(await cli.run('scan'), calledAs),
      status: by(await cli.run('status')),
    });
  },
);
