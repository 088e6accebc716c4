// `rotate` renews a leaf that a Deployment mounts by `subPath`, and restarts that. It takes turns
// with a `reconcile` that has nothing to do and with kubectl, each in a new process. The rollout
// itself is not timed. Medians of 7.
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { runCli } from '../support/cli.js';
import { type ControlPlane, startControlPlane } from '../support/cluster/control-plane.js';
import { condaBin } from '../support/programs/conda.js';
import { deployShop, operatorOf } from '../support/webhook/deployment.js';
import { type Figure, median, ratio } from './measure.js';

const ROUNDS = 7;
const OTHERS = [0, 500];

async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

async function among(plane: ControlPlane, others: number): Promise<Figure[]> {
  const shop = await deployShop(plane, () => undefined, { intake: 'subPath' });
  const { namespace, web } = shop;
  for (let index = 0; index < others; index++) {
    const labels = { app: `other-${index}` };
    const template = { ...web.manifest.spec.template, metadata: { labels } };
    await plane.admin.create(`/apis/apps/v1/namespaces/${namespace}/deployments`, {
      metadata: { name: labels.app },
      spec: { selector: { matchLabels: labels }, template },
    });
  }
  const { folder } = await operatorOf(plane, shop);
  const certrotor = (...args: string[]) => runCli(args, { folder, ownProcess: true });
  const kubectl = join(await condaBin(['kubernetes-client', 'openssl']), 'kubectl');
  const flags = ['--kubeconfig=kubeconfig', '--context=main', `--namespace=${namespace}`];
  const byHand = () =>
    promisify(execFile)(kubectl, [...flags, 'rollout', 'restart', 'deployment/web'], {
      cwd: folder,
      env: { HOME: folder },
    });
  await certrotor('reconcile');

  const samples: Record<'idle' | 'restart' | 'byHand', number>[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    const idle = await timed(() => certrotor('reconcile'));
    const before = await web.changes();
    const restart = await timed(() => certrotor('rotate', 'shop'));
    if ((await web.changes()) !== before + 1)
      throw new Error('The workload was not restarted once');
    // kubectl refuses a second restart within one second.
    await new Promise((resolve) => setTimeout(resolve, 1000));
    samples.push({ idle, restart, byHand: await timed(byHand) });
    await web.roll();
    await certrotor('reconcile');
  }
  await shop.stop();
  const of = (key: keyof (typeof samples)[number]) => median(samples.map((each) => each[key]));
  return [
    ratio(
      `A renewal with its restart, among ${others} other Deployments, against a healthy run`,
      of('restart'),
      of('idle'),
    ),
    ratio('The same, against kubectl rollout restart alone', of('restart'), of('byHand')),
  ];
}

export async function measureRestart(): Promise<Figure[]> {
  const plane = await startControlPlane();
  try {
    const figures: Figure[] = [];
    for (const others of OTHERS) figures.push(...(await among(plane, others)));
    return figures;
  } finally {
    await plane.stop();
  }
}
