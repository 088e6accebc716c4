// Under `serve --watch`, with the webhook in place and a pod that starts once it has its Secret.
// The bare writes are a ready-made Secret and caBundle, on an open connection. Both times include
// the pod's start. Medians of 9, each in a new namespace of the same cluster.
import { setTimeout } from 'node:timers/promises';
import { createTeam, INJECT, installCrds, type Team } from '../support/cert-manager.js';
import { encode } from '../support/cluster/client.js';
import { startControlPlane } from '../support/cluster/control-plane.js';
import { makeCa, makeLeaf } from '../support/pki.js';
import { startServe } from '../support/serve.js';
import { tlsData } from '../support/webhook/product-shapes.js';
import { atMost, duration, type Figure, median, ratio } from './measure.js';

const ROUNDS = 11;
const WARM_UP = 2;
const PATIENCE = 30_000;
/** Long enough for the searches that the set-up started to end. */
const QUIET = 700;

type Hook = Awaited<ReturnType<Team['webhook']>>;

/** The pod starts as soon as its Secret is there, so its volume does not lag. */
async function untilAdmitted(
  team: Team,
  hook: Hook,
  create: () => Promise<unknown>,
): Promise<number> {
  await setTimeout(QUIET);
  const start = performance.now();
  await create();
  while (performance.now() - start < PATIENCE) {
    if (!hook.pod.serving() && (await team.stored('web-tls')).cert) await hook.pod.restart();
    if (hook.pod.serving() && (await hook.admit().catch(() => false)))
      return performance.now() - start;
    await setTimeout(5);
  }
  throw new Error('The webhook never admitted');
}

const CHARTS: Record<string, (team: Team) => Promise<unknown>> = {
  "A Certificate's creation to its first admitted request, with ECDSA": (team) =>
    team.certificate('web'),
  "The same with cert-manager's default, RSA 2048": (team) =>
    team.certificate('web', { privateKey: undefined }),
  async 'The same for a chain: a CA, its Issuer and a leaf, with RSA 2048'(team) {
    const ca = { isCA: true, commonName: 'root', dnsNames: [], privateKey: undefined };
    await team.certificate('root', ca);
    await team.issuer('root', { ca: { secretName: 'root-tls' } });
    await team.certificate('web', { issuerRef: { name: 'root' }, privateKey: undefined });
  },
};

export async function measureCertManager(): Promise<Figure[]> {
  const plane = await startControlPlane();
  await installCrds(plane);
  const endings: (() => unknown)[] = [];
  const newTeam = () =>
    createTeam(
      plane,
      (end) => void endings.push(end as () => unknown),
      { namespaceSelector: undefined },
      { schedule: 'off' },
    );

  async function time(chart: (team: Team) => Promise<unknown>): Promise<number> {
    const team = await newTeam();
    await team.issuer('self');
    const hook = await team.webhook('web-tls', { [INJECT]: `${team.namespace}/web` }, '', 'never');
    return untilAdmitted(team, hook, () => chart(team));
  }

  async function timeBareWrites(): Promise<number> {
    const team = await newTeam();
    const hook = await team.webhook('web-tls', {}, '', 'never');
    const ca = await makeCa();
    const pair = tlsData(await makeLeaf(ca, { names: [team.host] }));
    const path = '/webhooks/0/clientConfig/caBundle';
    return untilAdmitted(team, hook, async () => {
      await plane.admin.patch(hook.path, [{ op: 'add', path, value: encode(ca.cert) }]);
      await team.addSecret('web-tls', pair);
    });
  }

  const serving = await startServe(['--watch'], (await newTeam()).cli);
  try {
    await serving.logged(/^watching/);
    const rounds: number[][] = [];
    for (let round = 0; round < ROUNDS; round++) {
      const times = [await timeBareWrites()];
      for (const chart of Object.values(CHARTS)) times.push(await time(chart));
      if (round >= WARM_UP) rounds.push(times);
    }
    const column = (index: number) => rounds.map((times) => times[index]!);
    return Object.keys(CHARTS).map((what, index) => {
      const times = column(index + 1);
      const { measured, target } = ratio(what, median(times), median(column(0)), 2);
      return {
        what,
        measured: `${measured}; at worst ${duration(Math.max(...times))}`,
        target: index === 0 ? target : atMost(1000, median(times), ' ms'),
      };
    });
  } finally {
    await serving.stop();
    await Promise.all(endings.map((end) => end()));
    await plane.stop();
  }
}
