import { mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import { CLI } from '../support/cli.js';
import { decode, type Json } from '../support/cluster/client.js';
import { startControlPlane } from '../support/cluster/control-plane.js';
import { kubeconfig } from '../support/cluster/kubeconfig.js';
import { administrator, census, storedIn } from '../support/enrollment.js';
import { eventually } from '../support/eventually.js';
import { REPOSITORY } from '../support/node/images.js';
import { deployShop } from '../support/node/shop.js';
import { useNode } from '../support/node/use.js';
import { createHelm } from '../support/programs/helm.js';
import { install, type Install } from '../support/webhook/install.js';
import { DUE } from '../support/webhook/product-shapes.js';
import { underTraffic } from '../support/webhook/traffic.js';

const hub = await useNode();
const MINUTE = 60_000;

/** An API server that the hub's pods can dial, with two webhooks whose leaves are due. */
async function startMember() {
  const plane = await startControlPlane();
  onTestFinished(plane.stop);
  const product = (namespace: string) => install(plane, { namespace, leaf: DUE, lag: 200 });
  const [shop, till] = await Promise.all([product('shop'), product('till')]);
  const access = { ...plane.adminAccess, server: await hub.reach(plane) };
  return { plane, shop, till, access, before: await census(plane.admin) };
}

const isRenewed = async ({ original, pod, stored }: Install) =>
  ![original.leaf.cert, ''].includes(pod.serving() ?? '') &&
  pod.serving() === (await stored()).cert;
const untilRenewed = (...products: Install[]) =>
  eventually(
    'the hub has renewed them',
    async () => (await Promise.all(products.map(isRenewed))).every(Boolean),
    3 * MINUTE,
  );

test(
  'two commands take a fleet from nothing to managed, and it grows, renews and leaves',
  { timeout: 20 * MINUTE },
  async () => {
    const [helm, own, one, two, three] = await Promise.all([
      createHelm(hub),
      deployShop(hub, 'shop'),
      startMember(),
      startMember(),
      startMember(),
    ]);
    const hubBefore = await census(hub.admin);
    const folder = await mkdtemp(join(hub.folder, 'fleet-'));
    const [file, contexts] = [join(folder, 'certrotor.yaml'), join(folder, 'admin')];

    async function useContexts(members: Record<string, typeof one>): Promise<void> {
      const accesses = Object.entries(members).map(([name, { access }]) => [name, access]);
      const all = { hub: hub.adminAccess, ...Object.fromEntries(accesses) };
      await writeFile(contexts, kubeconfig(all, 'localhost'));
    }
    // A token lasts ten minutes at the least, and is renewed halfway.
    const renew = { duration: '10m', renewBefore: '50%' };
    const clusters = [{ secrets: { namespace: 'certrotor' }, renew }];
    const configure = (...names: string[]) => {
      const certificates = names.map((name) => ({
        name,
        secret: `${name}/tls`,
        service: `${name}/webhook`,
      }));
      return writeFile(file, stringify({ clusters, schedule: '* * * * *', certificates }));
    };
    const release = (verb: string) =>
      helm.run(
        `${verb} certrotor ./certrotor -f ${file} --set image.repository=${REPOSITORY} --wait`,
      );
    /** On the node, where the members have the address that the hub's pod needs. */
    const certrotor = (...args: string[]) =>
      hub.run(
        'env',
        `KUBECONFIG=${contexts}`,
        `CERTROTOR_CONFIG=${file}`,
        process.execPath,
        CLI,
        ...args,
      );
    const tokenOf = async (name: string) => (await storedIn(hub.admin, 'certrotor', name)).token;

    /** As the hub's own server has them. */
    async function verdicts(): Promise<string[]> {
      const { data } = await hub.admin.get('/api/v1/namespaces/default/secrets/certrotor-token');
      const { spec } = await hub.admin.get('/api/v1/namespaces/default/services/certrotor');
      const headers = { accept: 'application/json', authorization: `Bearer ${decode(data.token)}` };
      const script = `fetch('http://${spec.clusterIP}/status', ${JSON.stringify({ headers })}).then((reply) => reply.text()).then(console.log)`;
      const { results } = JSON.parse(await hub.run(process.execPath, '-e', script));
      return results.map(({ cluster, name, state }: Json) => `${cluster} ${name} ${state}`).sort();
    }

    async function story(): Promise<void> {
      await Promise.all([useContexts({ one, two }), configure('shop')]);
      await release('install');
      expect(await certrotor('enroll', '--all')).not.toContain('helm upgrade');
      const first = { hub: await tokenOf('hub'), one: await tokenOf('one') };
      await untilRenewed(one.shop, two.shop);
      expect(await isRenewed(one.till)).toBe(false);

      await configure('shop', 'till');
      expect(await certrotor('enroll', '--all')).toContain('Run helm upgrade');
      await release('upgrade');
      await untilRenewed(one.till, two.till);

      await useContexts({ one, two, three });
      await certrotor('enroll', 'three');
      await untilRenewed(three.shop, three.till);

      await certrotor('unenroll', 'two');
      await eventually(
        'the hub has renewed its credentials',
        async () => (await tokenOf('hub')) !== first.hub && (await tokenOf('one')) !== first.one,
        8 * MINUTE,
      );
      expect(await census(two.plane.admin)).toEqual(two.before);
      const healthy = (cluster: string, ...names: string[]) =>
        names.map((name) => `${cluster} ${name} Healthy`);
      await expect
        .poll(verdicts, { timeout: 2 * MINUTE, interval: 2000 })
        .toEqual([
          ...healthy('hub', 'credential', 'shop'),
          'hub till Skipped',
          ...healthy('one', 'credential', 'shop', 'till'),
          ...healthy('three', 'credential', 'shop', 'till'),
          'two two Unknown',
        ]);
      const log = await hub.kubectl('logs', 'deployment/certrotor');
      expect(log).not.toContain(await tokenOf('one'));

      await certrotor('unenroll', 'hub', 'one', 'three');
      await helm.run('uninstall certrotor --wait');
    }

    const members = [one, two, three];
    const products = members.flatMap(({ shop, till }) => [shop, till]);
    const calls = [own.admit, ...products.map(({ calls }) => calls.admission!)];
    const { requests, failures } = await underTraffic(calls, story, 500);

    expect(failures).toEqual([]);
    expect(requests).toBeGreaterThan(500);
    for (const { plane, before } of members) expect(await census(plane.admin)).toEqual(before);
    const left = (await census(hub.admin)).filter((each) => !hubBefore.includes(each));
    expect(left).toEqual(['NamespaceList /certrotor ', 'ServiceAccountList certrotor/default ']);
  },
);

test(
  'a cluster that no hub can dial manages its own, and an uninstall takes its rights along',
  { timeout: 5 * MINUTE },
  async () => {
    const [helm, shop] = await Promise.all([createHelm(hub), deployShop(hub, 'edge', DUE)]);
    const config = { certificates: [shop.certificate] };
    const cli = await administrator(hub.folder, { edge: hub.adminAccess }, config);
    const image = { repository: REPOSITORY };
    const enrolled = async () => (await census(hub.admin)).filter((it) => /enrollment/.test(it));

    const { failures } = await underTraffic(
      [shop.admit],
      async () => {
        await helm.run('install certrotor ./certrotor --wait', { image });
        await cli.succeed('enroll edge');
        await helm.run('upgrade certrotor ./certrotor --wait', { image, ...config });
        const isNew = async () => (await shop.stored()) !== shop.original.leaf.cert;
        await eventually('it is renewed', isNew, MINUTE);
        expect(await enrolled()).not.toEqual([]);
        await helm.run('uninstall certrotor --wait');
        await expect.poll(enrolled, { timeout: MINUTE }).toEqual([]);
      },
      200,
    );
    expect(failures).toEqual([]);
  },
);
