import { X509Certificate } from 'node:crypto';
import { expect } from 'vitest';
import { MAX_REQUESTS } from '../../../lib/certificates/sources/discovered/requests.js';
import { decode, type Json } from '../../support/cluster/client.js';
import { altered, createEstate } from '../../support/discovery.js';
import { makeCa, makeLeaf, trusts } from '../../support/pki.js';
import { reconcilePastEveryWait } from '../../support/runs.js';
import { useCluster } from '../../support/scenario.js';
import { LAYOUTS } from '../../support/webhook/layouts.js';
import { istio, mounted, tlsData } from '../../support/webhook/product-shapes.js';

const { plane, admin, test } = await useCluster();
const MANAGE = { mode: 'manage' };
const lasting = mounted({ ...LAYOUTS.plain, ca: { days: [-400, 3000] } });
const secretsIn = async (base: string): Promise<Json[]> =>
  (await admin.get(`${base}/secrets`)).items;
const entry = async (base: string, name: string, key: string) =>
  decode((await admin.get(`${base}/secrets/${name}`)).data[key]);

test.concurrent(
  'a Service that asks gets its own names from a CA of its own',
  async ({ onTestFinished }) => {
    const defaults = {
      dnsNames: ['example.com'],
      ipAddresses: ['192.0.2.7'],
      restart: ['deploy/x'],
    };
    const estate = await createEstate(plane, onTestFinished, MANAGE, { defaults });
    const { namespace, base } = await estate.tenant('team');
    await estate.ask(namespace, 'api', 'api-tls');
    await estate.ask(namespace, 'web', 'web-tls');

    const writes = await estate.writesDuring(() => estate.cli.succeed('reconcile'));
    expect(writes.filter((write) => !write.includes(`${base}/`))).toEqual([]);
    const leaf = await entry(base, 'api-tls', 'tls.crt');
    expect(new X509Certificate(leaf).subjectAltName?.split(', ')).toEqual(
      [`api.${namespace}.svc`, `api.${namespace}.svc.cluster.local`, `api.${namespace}`, 'api'].map(
        (name) => `DNS:${name}`,
      ),
    );
    expect(trusts(await entry(base, 'api-tls', 'ca.crt'), leaf)).toBe(true);
    expect(trusts(await entry(base, 'web-tls', 'ca.crt'), leaf)).toBe(false);
    expect(await estate.writesDuring(() => estate.cli.succeed('reconcile'))).toEqual([]);

    await estate.annotate(namespace, { 'certrotor/secret': null }, 'web');
    expect(estate.verdicts(await estate.cli.succeed('reconcile'))).toEqual({
      'team/api': 'Skipped NoTargets',
    });
    expect(await secretsIn(base)).toHaveLength(4);
  },
);

test.concurrent(
  'a webhook that asks is admitted to, also when it had another certificate',
  async ({ onTestFinished }) => {
    const estate = await createEstate(plane, onTestFinished, MANAGE);
    const serviceMetadata = { annotations: { 'certrotor/secret': 'certs' } };
    const fresh = await estate.install(
      'fresh',
      altered(lasting, () => ({ serviceMetadata, secrets: {}, mounts: [], caBundle: '' })),
    );
    const moving = await estate.install('moving', lasting);
    await moving.untilWorking();
    await admin.delete(moving.secretPath('certs'));
    await estate.annotate(moving.namespace, serviceMetadata.annotations);

    expect(estate.verdicts(await reconcilePastEveryWait(estate.cli))).toEqual({
      'fresh/hook': 'Unknown Starting',
      'moving/hook': 'Rotating AwaitingReload',
    });
    await moving.admit();
    for (const { pod, untilWorking, entry } of [fresh, moving]) {
      await pod.restart();
      expect(pod.serving()).toBe(await entry('certs', 'tls.crt'));
      await untilWorking();
    }
    expect(estate.verdicts(await estate.cli.run('reconcile'))).toEqual({
      'fresh/hook': 'Healthy Valid',
      'moving/hook': 'Healthy Valid',
    });
  },
);

test.concurrent(
  'a Secret that holds something else is Broken, and untouched',
  async ({ onTestFinished }) => {
    const estate = await createEstate(plane, onTestFinished, MANAGE);
    const { namespace, base } = await estate.tenant('team');
    const ca = await makeCa();
    const tls = async (options: object) => ({ stringData: tlsData(await makeLeaf(ca, options)) });
    const held = {
      password: { stringData: { password: 'hunter2' } },
      registry: {
        type: 'kubernetes.io/dockerconfigjson',
        stringData: { '.dockerconfigjson': '{}' },
      },
      ingress: await tls({ names: ['shop.example.com'] }),
      lapsed: await tls({ names: ['shop.example.com'], days: [-9, -1] }),
      neighbour: await tls({ names: [`other.${namespace}.svc`] }),
      wildcard: await tls({ names: [`*.${namespace}.svc`] }),
      shared: await tls({ names: [`shared.${namespace}.svc`, 'shop.example.com'] }),
      nameless: await tls({}),
      authority: { stringData: tlsData(ca) },
      roots: { stringData: { 'ca.crt': ca.cert } },
      key: { stringData: { 'tls.key': ca.key } },
      junk: { stringData: { 'tls.crt': 'junk', 'tls.key': 'junk' } },
    };
    for (const [name, body] of Object.entries(held)) {
      await admin.create(`${base}/secrets`, { metadata: { name }, ...body });
      await estate.ask(namespace, name, name);
    }
    await admin.create(`${base}/secrets`, {
      metadata: { name: 'mine-certrotor' },
      ...held.password,
    });
    await estate.ask(namespace, 'mine', 'mine');

    const before = await secretsIn(base);
    const outcome = await reconcilePastEveryWait(estate.cli);
    expect(estate.verdicts(outcome)).toEqual({
      ...Object.fromEntries(
        Object.keys(held).map((name) => [`team/${name}`, 'Broken WrongSecret']),
      ),
      'team/mine': 'Broken RecordUnreadable',
    });
    expect((await estate.cli.run(`rotate ${namespace}/lapsed --ca`)).code).toBe(1);
    expect(await secretsIn(base)).toEqual(before);
    expect(outcome.stdout).not.toContain('hunter2');
  },
);

test.concurrent(
  'asking takes nothing from another Service, or from the configuration',
  async ({ onTestFinished }) => {
    const estate = await createEstate(plane, onTestFinished, MANAGE);
    const shop = await estate.install(
      'shop',
      altered(lasting, () => ({
        secrets: { certs: { data: { 'tls.crt': '', 'tls.key': '' } } },
        caBundle: '',
      })),
    );
    const { namespace } = shop;
    const base = `/api/v1/namespaces/${namespace}`;
    const target = { secret: 'roots', key: 'ca.crt', namespaceSelector: 'nowhere' };
    await estate.configure(MANAGE, {
      certificates: [
        {
          name: 'listed',
          secret: `${namespace}/listed`,
          service: `${namespace}/absent`,
        },
      ],
      trustBundles: [{ name: 'roots', sources: [{ publicRoots: true }], target }],
    });
    const asked = {
      early: 'nothing-yet',
      thief: 'certs',
      listed: 'listed',
      bundle: 'roots',
      record: 'certs-certrotor',
      abroad: 'kube-system/tls',
      upwards: '../tls',
      empty: '',
      long: 'x'.repeat(250),
    };
    for (const [name, secret] of Object.entries(asked)) await estate.ask(namespace, name, secret);
    await estate.annotate(namespace, { 'certrotor/secret': null }, 'early');
    await estate.ask(namespace, 'later', 'shared');
    await reconcilePastEveryWait(estate.cli);
    await shop.pod.restart();
    await estate.annotate(namespace, { 'certrotor/secret': 'shared' }, 'early');

    expect(estate.verdicts(await estate.cli.run('reconcile'))).toMatchObject({
      ...Object.fromEntries(
        Object.keys(asked).map((name) => [`shop/${name}`, 'Broken BadAnnotation']),
      ),
      'shop/hook': 'Healthy Valid',
      'shop/later': 'Skipped NoTargets',
    });
    const names = (await secretsIn(base)).map(({ metadata }) => metadata.name);
    expect(names).toEqual(['certs', 'certs-certrotor', 'shared', 'shared-certrotor']);
    expect(new X509Certificate(await entry(base, 'certs', 'tls.crt')).subjectAltName).not.toContain(
      'thief',
    );
  },
);

test.concurrent(
  'asking gets no CA into the caBundle of a server that reads another',
  async ({ onTestFinished }) => {
    const estate = await createEstate(plane, onTestFinished, MANAGE);
    const mesh = await estate.install(
      'mesh',
      altered(istio(), () => ({ secrets: {} })),
    );
    const shop = await estate.install('shop', lasting);
    await estate.annotate(mesh.namespace, { 'certrotor/secret': 'cacerts' });
    await estate.annotate(shop.namespace, { 'certrotor/secret': 'mine' });
    const before = [await mesh.versions(), await shop.versions()];
    expect(estate.verdicts(await reconcilePastEveryWait(estate.cli))).toEqual({
      'mesh/hook': 'Broken WrongSecret',
      'shop/hook': 'Broken WrongSecret',
    });
    expect([await mesh.versions(), await shop.versions()]).toEqual(before);
  },
);

test.concurrent(
  'a namespace past the limit crowds out neither itself nor others',
  async ({ onTestFinished }) => {
    const estate = await createEstate(plane, onTestFinished, MANAGE);
    const [greedy, modest] = [await estate.tenant('greedy'), await estate.tenant('modest')];
    for (let index = 0; index <= MAX_REQUESTS; index++)
      await estate.ask(greedy.namespace, `s${index + 10}`, `s${index + 10}`);
    await estate.annotate(greedy.namespace, { 'certrotor/secret': null }, 's10');
    await estate.cli.succeed('reconcile');
    const served = await secretsIn(greedy.base);
    expect(served).toHaveLength(2 * MAX_REQUESTS);

    await estate.annotate(greedy.namespace, { 'certrotor/secret': 's10' }, 's10');
    await estate.ask(modest.namespace, 'api', 'tls');
    const { result, results } = await estate.cli.run('reconcile');
    expect(result).toMatchObject({ name: `${greedy.namespace}/*`, reason: 'DiscoveryLimit' });
    expect(result?.message).toContain('for s10.');
    expect(results).toHaveLength(MAX_REQUESTS + 2);
    expect(await secretsIn(greedy.base)).toEqual(served);
    expect(await secretsIn(modest.base)).toHaveLength(2);
  },
);
