// `serve` is told of a wiped caBundle, in turn with a bare GET and PATCH on an open connection.
// Both are timed until a watch sees the repair, and medians are compared. Reconciles are counted in
// the audit log.
import { randomUUID } from 'node:crypto';
import { Agent, request } from 'node:http';
import { isWrite } from '../support/cluster/audit.js';
import { encode } from '../support/cluster/client.js';
import { type ControlPlane, startControlPlane } from '../support/cluster/control-plane.js';
import { createOperator } from '../support/operator.js';
import { type Serving, startServe } from '../support/serve.js';
import { type Install, install } from '../support/webhook/install.js';
import { atMost, type Figure, median, ratio, residentMiB } from './measure.js';
import { bareRepair, watchRepairs } from './wipes.js';

const WEBHOOKS = '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations';
/** Wipes are spread over several installs, to stay below the rate that is allowed in a conflict. */
const INSTALLS = 8;
const ROUNDS = 14;
const WARM_UP = 4;
const BURST = 10_000;
const SENDERS = 500;
const BATCH = 500;

const agent = new Agent({ keepAlive: true, maxSockets: SENDERS });

function changeOf(shop: Install) {
  return {
    specversion: '1.0',
    id: randomUUID(),
    source: 'bench',
    type: 'dev.knative.apiserver.ref.update',
    cluster: 'main',
    apiversion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    name: shop.target('validating').manifest.metadata.name,
  };
}

/** One event in structured mode, or a batch of them. */
function notify({ url }: Serving, shop: Install, batch?: number): Promise<void> {
  const headers = { 'content-type': `application/cloudevents${batch ? '-batch' : ''}+json` };
  const body = batch ? Array.from({ length: batch }, () => changeOf(shop)) : changeOf(shop);
  return new Promise((resolve, reject) => {
    request(url, { method: 'POST', headers, agent }, (reply) => {
      reply
        .resume()
        .on('end', () =>
          reply.statusCode === 204
            ? resolve()
            : reject(new Error(`serve replied ${reply.statusCode}`)),
        );
    })
      .on('error', reject)
      .end(JSON.stringify(body));
  });
}

async function repairs(plane: ControlPlane, serving: Serving, shops: Install[]): Promise<Figure[]> {
  const watch = await watchRepairs(plane);
  const samples = [];
  const before = (await plane.requests()).length;
  for (let round = 0; round < ROUNDS; round++) {
    for (const shop of shops) {
      const wipe = () => shop.setBundles('');
      const floor = await watch.time(wipe, () =>
        bareRepair(plane, shop.target('validating'), encode(shop.original.ca.cert)),
      );
      const ours = await watch.time(wipe, () => notify(serving, shop));
      if (round >= WARM_UP) samples.push({ floor: floor.repaired, ...ours });
    }
  }
  watch.stop();
  const writes = (await plane.requests())
    .slice(before)
    .filter((each) => isWrite(each) && each.uri.startsWith(WEBHOOKS));
  const perRepair = writes.length / (ROUNDS * shops.length);
  const floor = median(samples.map((each) => each.floor));
  return [
    ratio(
      'Wiped caBundle to its repair, against a bare GET and PATCH',
      median(samples.map((each) => each.repaired)),
      floor,
      2.4,
    ),
    ratio(
      'The same, to the reply (all other targets checked, record and Event written)',
      median(samples.map((each) => each.replied)),
      floor,
    ),
    {
      what: 'Writes to the object for each repair',
      measured: String(perRepair),
      target: { text: 'exactly 1', met: perRepair === 1 },
    },
  ];
}

async function bursts(plane: ControlPlane, serving: Serving, shop: Install): Promise<Figure[]> {
  const lists = async () =>
    (await plane.requests()).filter(
      ({ verb, resource }) => verb === 'list' && resource === 'apiservices',
    ).length;
  async function reconcilesFor(senders: number, send: () => Promise<void>): Promise<number> {
    const before = await lists();
    await Promise.all(Array.from({ length: senders }, send));
    return (await lists()) - before;
  }

  const atOnce = await reconcilesFor(BURST / BATCH, () => notify(serving, shop, BATCH));
  const [singly, memory]: [number[], number[]] = [[], []];
  for (let burst = 0; burst < 6; burst++) {
    singly.push(
      await reconcilesFor(SENDERS, async () => {
        for (let sent = 0; sent < BURST / SENDERS; sent++) await notify(serving, shop);
      }),
    );
    memory.push(residentMiB(serving.pid!));
  }
  const growth = Math.max(...memory.slice(3)) / Math.max(...memory.slice(0, 3));
  return [
    {
      what: `Reconciles for ${BURST} events about one object, sent at once in batches of ${BATCH}`,
      measured: String(atOnce),
      target: atMost(10, atOnce, ''),
    },
    {
      what: `The same from ${SENDERS} senders that each wait for a reply, which needs ${BURST / SENDERS} at least`,
      measured: String(median(singly)),
    },
    {
      what: 'Resident MiB after each of six such bursts',
      measured: memory.map((mib) => mib.toFixed(0)).join(', '),
      target: atMost(1.2, growth, 'x from the first half to the second'),
    },
  ];
}

export async function measureEvents(): Promise<Figure[]> {
  const plane = await startControlPlane();
  const shops = await Promise.all(
    Array.from({ length: INSTALLS }, () => install(plane, { targets: ['validating'] })),
  );
  const certificates = shops.map((shop) => ({ ...shop.certificate, name: shop.namespace }));
  const operator = await createOperator(
    plane.folder,
    { main: plane.product },
    { schedule: 'off', certificates },
  );
  await operator.succeed('reconcile');
  const serving = await startServe([], operator);
  try {
    return [
      ...(await repairs(plane, serving, shops)),
      ...(await bursts(plane, serving, shops[0]!)),
    ];
  } finally {
    agent.destroy();
    await serving.stop();
    await Promise.all(shops.map((shop) => shop.remove()));
    await plane.stop();
  }
}
