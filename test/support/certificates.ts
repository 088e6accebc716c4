// One certificate's install in a MemoryCluster.
import { reconcileCertificates } from '../../lib/certificates/apply/reconcile.js';
import type { CertificateSpec } from '../../lib/certificates/plan/spec.js';
import type { Result } from '../../lib/job/result.js';
import type { Run } from '../../lib/job/run.js';
import { DAY, MINUTE } from '../../lib/util/time.js';
import { type Gate, MemoryCluster, type Stored } from './memory-api.js';
import { makeCa, makeLeaf, type Pair, type PairOptions } from './pki.js';

export const HOST = 'hook.shop.svc';
export const DELAY = 2 * MINUTE;
export const TARGETS = [
  'validatingwebhookconfigurations',
  'mutatingwebhookconfigurations',
  'apiservices',
];

export const POLICY: CertificateSpec = {
  name: 'shop',
  secret: { namespace: 'shop', name: 'tls' },
  services: [{ namespace: 'shop', name: 'hook' }],
  dnsNames: [],
  ipAddresses: [],
  targets: [],
  keys: {},
  duration: 365 * DAY,
  renewBefore: { fraction: 0.33 },
  ca: { duration: 1825 * DAY, renewBefore: { fraction: 0.33 } },
  propagationDelay: DELAY,
  restart: [],
  liveAddresses: [],
  mode: 'manage',
  takeOver: false,
};

const encode = (text: string) => Buffer.from(text).toString('base64');
const decode = (base64 = '') => Buffer.from(base64, 'base64').toString();
const clientConfig = (target: Stored) => target.spec ?? target.webhooks[0].clientConfig;

export async function foreignPair(leafOptions: PairOptions = {}, caOptions: PairOptions = {}) {
  const ca = await makeCa(caOptions);
  return { ca, leaf: await makeLeaf(ca, { names: [HOST], ...leafOptions }) };
}

export type RunOptions = Partial<Run> & { gate?: Gate; skew?: number; policy?: CertificateSpec };

export class Shop extends MemoryCluster {
  policy = POLICY;

  constructor(settings: Partial<CertificateSpec> = {}) {
    super();
    this.set(settings);
    this.put('namespaces', { metadata: { name: 'shop' } });
    this.put('services', { metadata: POLICY.services[0] });
    const config = { service: POLICY.services[0] };
    for (const plural of TARGETS) {
      const body =
        plural === 'apiservices'
          ? { spec: config }
          : { webhooks: [{ name: 'a.shop.example', clientConfig: config }] };
      this.put(plural, { metadata: { name: 'shop' }, ...body });
    }
  }

  set(settings: Partial<CertificateSpec>) {
    this.policy = { ...this.policy, ...settings };
  }

  /** `skew` is how far this run's clock is ahead of the cluster's. */
  async run({
    gate,
    skew = 0,
    policy = this.policy,
    ...options
  }: RunOptions = {}): Promise<Result> {
    const run = {
      cluster: 'test',
      api: this.api(gate, skew),
      clock: { ...this.clock, now: () => this.now + skew },
      mode: 'apply' as const,
      ...options,
    };
    return (await reconcileCertificates(run, [policy]))[0]!;
  }

  /** A run, and another once the delay has passed. */
  async runAndWait(options: RunOptions = {}) {
    await this.run(options);
    this.now += DELAY;
    return this.run();
  }

  secret(name = 'tls'): Record<string, string> {
    const entries = Object.entries<string>(this.get('secrets', `shop/${name}`)?.data ?? {});
    return Object.fromEntries(entries.map(([key, value]) => [key, decode(value)]));
  }

  setSecret(text: Record<string, string>, name = 'tls') {
    const data = Object.fromEntries(
      Object.entries(text).map(([key, value]) => [key, encode(value)]),
    );
    this.put('secrets', {
      metadata: { namespace: 'shop', name },
      ...this.get('secrets', `shop/${name}`),
      data,
    });
  }

  setPair({ ca, leaf }: { ca: Pair; leaf: Pair }, more: Record<string, string> = {}) {
    this.setSecret({ 'tls.crt': leaf.cert, 'tls.key': leaf.key, 'ca.crt': ca.cert, ...more });
  }

  install(pair: { ca: Pair; leaf: Pair }, more: Record<string, string> = {}) {
    this.setPair(pair, more);
    this.setBundles(pair.ca.cert);
    return this;
  }

  get leaf() {
    return this.secret()['tls.crt'] ?? '';
  }

  bundle(plural = TARGETS[0]!) {
    return decode(clientConfig(this.get(plural, 'shop')).caBundle);
  }

  setBundles(pem: string, plurals = TARGETS) {
    for (const plural of plurals.filter((each) => this.bundle(each) !== pem)) {
      this.edit(plural, 'shop', (target) => (clientConfig(target).caBundle = encode(pem)));
    }
  }
}
