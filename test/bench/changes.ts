// One cluster under `serve --watch`, with five servers in each namespace. A repair is timed from
// when a watch sees the wipe until it sees the caBundle back, and the bare GET and PATCH likewise,
// before `serve` starts. Medians of 15. Requests are counted in the audit log until there are no
// more. The call to the pod adds one if none was made in the last minute.
import { setTimeout } from 'node:timers/promises';
import { API, installCrds } from '../support/cert-manager.js';
import type { Json } from '../support/cluster/client.js';
import { type ControlPlane, startControlPlane } from '../support/cluster/control-plane.js';
import { createCrowd, type Crowd, type Member, type Mode } from '../support/crowd.js';
import { eventually } from '../support/eventually.js';
import { startServe } from '../support/serve.js';
import { CLUSTERS } from './fleet.js';
import { atMost, cpuMs, duration, type Figure, median, ratio } from './measure.js';
import { bareRepair, watchRepairs } from './wipes.js';

const SIZES = [0.12, 1].map((share) => 5 * Math.ceil((share * CLUSTERS) / 5));
const WIPES = 21;
const WARM_UP = 6;
/** For all that follows a repair. */
const PAUSE = 250;
const MAX_REQUESTS = 15;
const NEW_CERTIFICATES = 100;

const note = { metadata: { annotations: { 'example.com/note': 'changed' } } };
const CHANGES: Record<string, (member: Member) => string> = {
  'webhook configuration': ({ path }) => path,
  Secret: ({ base, name }) => `${base}/secrets/${name}`,
  Service: ({ base, name }) => `${base}/services/${name}`,
  pod: ({ base, name }) => `${base}/pods/${name}`,
  Certificate: ({ namespace, name }) => `${API}/namespaces/${namespace}/certificates/${name}`,
};

/** Each is another server's, since one that is wiped again and again is in a conflict. */
async function timeWipes(plane: ControlPlane, members: Member[], isBare: boolean): Promise<number> {
  const watch = await watchRepairs(plane);
  const times: number[] = [];
  for (const member of members) {
    const caBundle = await member.bundle();
    await setTimeout(PAUSE);
    const repair = async () => isBare && bareRepair(plane, member, caBundle!);
    times.push((await watch.time(member.wipe, repair)).repaired);
  }
  watch.stop();
  return median(times.slice(WARM_UP));
}

async function among(plane: ControlPlane, crowd: Crowd, mode: Mode, size: number) {
  const figures: Figure[] = [];
  const about = `Among ${size}`;
  const fresh = crowd.members.length;
  await crowd.growTo(size);
  const members = crowd.members.slice(fresh);
  const floor = await timeWipes(plane, members.slice(0, WIPES), true);

  const serving = await startServe(['--watch'], crowd.cli);
  try {
    await crowd.requestsFor(() => serving.logged(/^swept/), 3000);
    const ours = await timeWipes(plane, members.slice(0, WIPES), false);
    await setTimeout(4 * PAUSE);
    const { length } = await crowd.requestsFor(members.at(-1)!.wipe);
    figures.push(
      ratio(`${about}: a wiped caBundle, against a bare GET and PATCH`, ours, floor, 1.5),
      {
        what: `${about}: its requests, echoes included`,
        measured: String(length),
        target: atMost(MAX_REQUESTS, length, ''),
      },
    );

    const costs: string[] = [];
    for (const [index, [kind, pathOf]] of Object.entries(CHANGES).entries()) {
      if (kind === 'Certificate' && mode !== 'certManager') continue;
      const before = cpuMs(serving.pid!);
      const path = pathOf(members.at(-2 - index)!);
      const requests = await crowd.requestsFor(() => plane.admin.merge(path, note));
      costs.push(`${kind} ${requests.length} (${cpuMs(serving.pid!) - before} ms)`);
    }
    figures.push({
      what: `${about}: requests (and CPU) for an annotation`,
      measured: costs.join(', '),
    });
    if (mode === 'certManager' && size === SIZES[0]) figures.push(await hundredMore(plane, crowd));
    return figures;
  } finally {
    await serving.stop();
  }
}

async function hundredMore({ admin }: ControlPlane, crowd: Crowd): Promise<Figure> {
  const namespace = 'newcomers';
  const isReady = ({ status }: Json) => status?.conditions?.[0]?.status === 'True';
  await crowd.requestsFor(() => crowd.addNamespace(namespace));
  let time = 0;
  const { length } = await crowd.requestsFor(async () => {
    const start = performance.now();
    for (let index = 0; index < NEW_CERTIFICATES; index++)
      await crowd.addCertificate(namespace, `new-${index}`);
    await eventually('all are Ready', async () => {
      await setTimeout(PAUSE);
      return (await admin.get(`${API}/namespaces/${namespace}/certificates`)).items.every(isReady);
    });
    time = performance.now() - start;
  });
  return {
    what: `Requests for ${NEW_CERTIFICATES} new Certificates, until all are Ready`,
    measured: `${length}, in ${duration(time)}`,
    target: atMost(1500, length, ''),
  };
}

export async function measureChanges(mode: Mode): Promise<Figure[]> {
  const plane = await startControlPlane();
  if (mode === 'certManager') await installCrds(plane);
  const crowd = await createCrowd(plane, mode);
  try {
    const figures: Figure[] = [];
    for (const size of SIZES) figures.push(...(await among(plane, crowd, mode, size)));
    return figures;
  } finally {
    await plane.stop();
    await crowd.stop();
  }
}
