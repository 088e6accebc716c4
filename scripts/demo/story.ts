import type { Install } from '../../test/support/webhook/install.js';
import { type Count, underTraffic } from '../../test/support/webhook/traffic.js';
import { adopt, type Adoption } from './adoption.js';
import type { DemoFleet } from './fleet.js';
import { report, show } from './terminal.js';

const callsTo = (...shops: Install[]) => shops.flatMap((shop) => Object.values(shop.calls));

/** Plays the five scenes. Returns the count for all the time in which no request should fail. */
export async function tellStory({ folder, eu, us, mixed }: DemoFleet): Promise<Adoption> {
  const counts: Count[] = [];

  const certrotor = (command: string, expectedCode = 0) => show(folder, command, expectedCode);

  async function counted(label: string, work: () => Promise<unknown>): Promise<void> {
    const count = await underTraffic(callsTo(eu, us), work);
    counts.push(count);
    report(label, count);
  }

  console.log('\n1. With a kubeconfig and nothing else: which webhooks will break, and how badly?');
  await certrotor('scan --kubeconfig kubeconfig');

  console.log(
    '\n2. The certificate in prod-eu expires in three days, and its CA key is long gone.',
  );
  await counted('during the renewal', async () => {
    await certrotor('status');
    await certrotor('reconcile --wait');
    await eu.untilReloaded();
  });

  console.log('\n3. An upgrade wipes the caBundle of the admission webhooks in prod-us.');
  await us.setBundles('', ['validating', 'mutating']);
  await us.untilRefused();
  const outage = await underTraffic([us.calls.admission], () => certrotor('status', 1));
  report('while it is wiped', outage);
  await certrotor('reconcile');
  await us.untilWorking();
  await counted('after the repair', () => certrotor('status'));

  console.log(
    '\n4. Both CAs are replaced. One pod sees its Secret late, and the other never does.',
  );
  await counted('during the CA rotation', async () => {
    await certrotor('rotate shop --ca --wait');
    await eu.untilReloaded();
  });

  const adoption = await adopt(mixed);
  counts.push(adoption);

  return {
    touched: adoption.touched,
    requests: counts.reduce((sum, { requests }) => sum + requests, 0),
    failures: counts.flatMap(({ failures }) => failures),
  };
}
