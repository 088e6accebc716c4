// Who counts as a caller, and what a wrong configuration may and may not do to them.
import { X509Certificate } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import type { CertificateSpec } from '../../../../lib/certificates/spec.js';
import { KubeError } from '../../../../lib/kube/errors.js';
import { collect, sweep } from '../../../../lib/sweep/sweep.js';
import { DAY } from '../../../../lib/util/time.js';
import { foreignPair, HOST, RULES, Shop, SPEC, TARGETS } from '../../../support/certificates.js';
import { encode } from '../../../support/cluster/client.js';
import { standInCluster, standInFleet } from '../../../support/fleet.js';
import type { Gate } from '../../../support/memory-api.js';
import { makeCa, makeLeaf, trusts } from '../../../support/pki.js';

const [VALIDATING, MUTATING] = TARGETS as [string, string];
const SERVICE = { service: SPEC.services[0] };
const LISTED: Partial<CertificateSpec> = {
  targets: [{ kind: 'ValidatingWebhookConfiguration', name: 'shop' }],
};

/** One configuration with these entries is all that calls the server. */
function calledBy(settings: Partial<CertificateSpec>, ...clients: object[]) {
  const shop = new Shop(settings);
  for (const plural of TARGETS) shop.delete(plural, 'shop');
  const webhooks = clients.map((clientConfig, index) => ({
    name: `w${index}.example`,
    clientConfig,
    rules: RULES,
  }));
  shop.put(VALIDATING, { metadata: { name: 'shop' }, webhooks });
  return shop;
}

describe('a URL entry of a listed configuration', () => {
  it('is repaired whatever its caBundle holds, if its host is configured', async () => {
    const shop = calledBy(
      { ...LISTED, ipAddresses: ['127.0.0.9'] },
      { url: 'https://127.0.0.9/a' },
      SERVICE,
    );
    await shop.run();
    shop.setBundles((await makeCa()).cert, [VALIDATING]);
    await shop.run();
    expect(trusts(shop.bundle(), shop.leaf)).toBe(true);
  });

  it('keeps the public roots that it relies on, even under a wildcard of the leaf', async () => {
    const pair = await foreignPair({ names: [HOST, '*.corp.example'] });
    const shop = calledBy(
      LISTED,
      { url: 'https://policy.corp.example' },
      { ...SERVICE, caBundle: encode(pair.ca.cert) },
    );
    shop.setPair(pair);
    expect([(await shop.run()).state, shop.bundle()]).toEqual(['Healthy', '']);
  });

  it('is Broken at a first install if no leaf will cover its host', async () => {
    const shop = calledBy(
      LISTED,
      { url: 'https://hook.example/a' },
      { url: 'https://hook.example/b' },
    );
    expect(await shop.run()).toMatchObject({
      reason: 'HostNotCovered',
      message: expect.stringContaining('hook.example to dnsNames'),
    });
  });
});

describe('a caller that fails is never passed as Due or Skipped', () => {
  it.each([[{}], [LISTED]])('when it is pointed at another Service, under %j', async (settings) => {
    const shop = calledBy(settings, SERVICE).runPod();
    // A caller of another Service is judged with that server, and so takes a whole sweep.
    const fleet = standInFleet({
      clock: shop.clock,
      config: { certificates: [shop.spec] },
      clusters: [standInCluster('a', () => shop.api())],
    });
    const reconcile = () => collect(sweep(fleet, { kind: 'reconcile' }));
    expect(await reconcile()).toMatchObject([{ state: 'Healthy' }]);
    shop.edit(
      VALIDATING,
      'shop',
      ({ webhooks }) => (webhooks[0].clientConfig.service.name = 'renamed'),
    );
    expect(await reconcile()).toMatchObject([
      { state: 'Broken', message: expect.stringContaining('shop/renamed') },
    ]);
  });

  it('when it dials a name that a monitored leaf lacks', async () => {
    const pair = await foreignPair();
    const caBundle = encode(pair.ca.cert);
    const shop = calledBy(
      { mode: 'monitor' },
      { ...SERVICE, caBundle },
      { url: `https://${HOST}.cluster.local`, caBundle },
    );
    shop.setPair(pair);
    expect(await shop.run()).toMatchObject({ state: 'Broken', reason: 'NameMissing' });
  });
});

describe('an unlisted caller', () => {
  it('is warned of before it holds anything back', async () => {
    const shop = new Shop(LISTED).install(await foreignPair());
    expect(await shop.run()).toMatchObject({
      state: 'Healthy',
      warnings: [expect.stringContaining('apiservice/shop to targets')],
    });
  });

  it('holds the switch when the Secret is lost, and its intermediate with it', async () => {
    const root = await makeCa({ subject: 'CN=root' });
    const intermediate = await makeCa({}, root);
    const leaf = await makeLeaf(intermediate, { names: [HOST] });
    const shop = new Shop(LISTED).install({
      ca: root,
      leaf: { ...leaf, cert: leaf.cert + intermediate.cert },
    });
    await shop.run();
    shop.delete('secrets', 'shop/tls');
    expect([(await shop.runAndWait()).state, shop.leaf]).toEqual(['Broken', '']);
  });

  it('is not blamed on this certificate when another accounts for it', async () => {
    const shop = new Shop({
      targets: [...LISTED.targets!, { kind: 'APIService', name: 'shop' }],
    }).install(await foreignPair());
    shop.setBundles((await makeCa()).cert, [MUTATING]);
    const other = {
      ...SPEC,
      name: 'other',
      targets: [{ kind: 'MutatingWebhookConfiguration', name: 'shop' }],
    } as const;
    expect((await shop.run()).reason).toBe('UnlistedTarget');
    expect((await shop.run({ neighbours: [other] })).reason).toBe('Valid');
  });
});

describe('a wrong secret', () => {
  const secret = { namespace: 'shop', name: 'tsl' };
  const mayNotList: Gate = async ({ verb, plural }, perform) => {
    if (verb === 'list' && plural === 'secrets')
      throw new KubeError('Forbidden', 'cannot list secrets');
    return perform();
  };

  it('is refused, and the Secret that is served is named', async () => {
    const shop = new Shop({ secret }).install(await foreignPair());
    expect(await shop.run()).toMatchObject({
      reason: 'WrongSecret',
      message: expect.stringContaining('Secret shop/tls'),
      actions: [],
    });
  });

  it('is refused with no right to look further when it holds something else', async () => {
    const shop = new Shop({ secret }).install(await foreignPair());
    shop.setSecret({ password: 'x' }, secret.name);
    expect(await shop.run({ gate: mayNotList })).toMatchObject({
      reason: 'WrongSecret',
      actions: [],
    });
  });

  it('is taken for a lost one when the pods mount it', async () => {
    const shop = new Shop().install(await foreignPair()).runPod();
    shop.delete('secrets', 'shop/tls');
    await shop.runAndWait();
    expect(trusts(shop.bundle(), shop.leaf)).toBe(true);
  });

  it('is otherwise taken for a lost one, with a warning that names the right', async () => {
    const shop = new Shop({ secret }).install(await foreignPair());
    expect(await shop.run({ gate: mayNotList })).toMatchObject({
      state: 'Rotating',
      warnings: [expect.stringContaining('cannot list secrets')],
    });
  });

  it('is made for an install hook, which may be moving the server to it', async () => {
    const shop = new Shop({ secret, createSecret: 'always' }).install(await foreignPair());
    expect((await shop.runAndWait()).state).toBe('Healthy');
    expect(
      [shop.leaf, shop.secret('tsl')['tls.crt']!].map((leaf) => trusts(shop.bundle(), leaf)),
    ).toEqual([true, true]);
  });

  it("is not replaced when it is an Ingress's, from a CA that the callers trust too", async () => {
    const shop = new Shop().install(await foreignPair({ names: ['shop.example.com'] }));
    expect(await shop.run()).toMatchObject({ reason: 'WrongSecret', actions: [] });
  });
});

describe('after an uninstall', () => {
  it.each([
    ['whenInstalled', 'NotInstalled'],
    ['always', 'NoTargets'],
  ] as const)('createSecret: %s gives %s', async (createSecret, reason) => {
    const shop = new Shop({ createSecret });
    await shop.run();
    for (const plural of TARGETS) shop.delete(plural, 'shop');
    shop.delete('services', 'shop/hook');
    shop.delete('secrets', 'shop/tls');
    shop.now += DAY;
    expect([(await shop.run()).reason, shop.leaf !== '']).toEqual([
      reason,
      createSecret === 'always',
    ]);
  });
});

describe('a Secret whose record says that it was made before the install', () => {
  async function madeAhead() {
    const shop = new Shop({ createSecret: 'always' });
    for (const plural of TARGETS) shop.delete(plural, 'shop');
    shop.delete('services', 'shop/hook');
    expect(await shop.run()).toMatchObject({ state: 'Healthy', reason: 'NoTargets' });
    shop.set({ createSecret: 'whenInstalled' });
    return shop;
  }

  it('is left while there is no Service, even past its end', async () => {
    const shop = await madeAhead();
    for (const days of [1, 300, 300]) {
      shop.now += days * DAY;
      expect(await shop.run()).toMatchObject({ state: 'Skipped', actions: [] });
    }
  });

  it.each([300, 600])('is renewed when its Service comes after %i days', async (days) => {
    const shop = await madeAhead();
    const first = shop.leaf;
    shop.now += days * DAY;
    shop.put('services', { metadata: SPEC.services[0] });
    expect(await shop.runAndWait()).toMatchObject({ state: 'Skipped', reason: 'NoTargets' });
    expect([first, '']).not.toContain(shop.leaf);
  });
});

describe('a name that is removed from the configuration', () => {
  it('leaves the next leaf, unless it is dialled or came with the Secret', async () => {
    const pair = await foreignPair({ names: [HOST, 'inherited.example'] });
    const caBundle = encode(pair.ca.cert);
    const shop = calledBy(
      { ...LISTED, dnsNames: ['idle.example', 'dialled.example'], ipAddresses: ['192.0.2.7'] },
      { ...SERVICE, caBundle },
      { url: 'https://dialled.example/a', caBundle },
    );
    shop.setPair(pair);
    await shop.runAndWait();
    const names = () => new X509Certificate(shop.leaf).subjectAltName;
    const [before, leaf] = [names(), shop.leaf];
    expect(before).toMatch(/idle\.example.*192\.0\.2\.7/);

    shop.set({ dnsNames: [], ipAddresses: [] });
    expect([(await shop.run()).state, shop.leaf]).toEqual(['Healthy', leaf]);
    shop.now += 300 * DAY;
    expect((await shop.runAndWait()).state).toBe('Healthy');
    expect(before?.split(', ').filter((name) => !names()?.includes(name))).toEqual([
      'DNS:idle.example',
      'IP Address:192.0.2.7',
    ]);
  });
});
