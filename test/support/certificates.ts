// One certificate's install in a MemoryCluster.
import { reconcileAll, workFor } from '../../lib/certificates/apply/reconcile.js';
import { AS_LISTED, type CertificateSpec } from '../../lib/certificates/spec.js';
import type { CertificateRun } from '../../lib/certificates/run.js';
import { caSecretIssuer } from '../../lib/issuers/ca-secret.js';
import type { Result } from '../../lib/job/result.js';
import type { Run } from '../../lib/job/run.js';
import { createView } from '../../lib/servers/view.js';
import { DAY, MINUTE } from '../../lib/util/time.js';
import { standInRun } from './fleet.js';
import { type Gate, MemoryCluster, type Stored } from './memory-api.js';
import { makeCa, makeLeaf, type Pair, type PairOptions } from './pki.js';

export const HOST = 'hook.shop.svc';
export const DELAY = 2 * MINUTE;
export const TARGETS = [
  'validatingwebhookconfigurations',
  'mutatingwebhookconfigurations',
  'apiservices',
];

export const SPEC: CertificateSpec = {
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
  ...AS_LISTED,
};

/** A webhook with no rules is never called. */
export const RULES = [
  { apiGroups: ['shop.example'], apiVersions: ['v1'], operations: ['*'], resources: ['orders'] },
];

export const ORGANISATION = caSecretIssuer({ namespace: 'pki', name: 'ca' });

const encode = (text: string) => Buffer.from(text).toString('base64');
const decode = (base64 = '') => Buffer.from(base64, 'base64').toString();
const clientConfig = (target: Stored) => target.spec ?? target.webhooks[0].clientConfig;

export async function foreignPair(leafOptions: PairOptions = {}, caOptions: PairOptions = {}) {
  const ca = await makeCa(caOptions);
  return { ca, leaf: await makeLeaf(ca, { names: [HOST], ...leafOptions }) };
}

export type RunOptions = Partial<CertificateRun> & {
  gate?: Gate;
  skew?: number;
  spec?: CertificateSpec;
};

/** The planner's results, with no verdict on any server, where no trust bundle carries the CAs. */
export async function runPlanner(
  base: Run,
  specs: readonly CertificateSpec[],
  options: Partial<CertificateRun> = {},
): Promise<Result[]> {
  const run: CertificateRun = {
    ...base,
    view: createView(base, base.clock),
    since: base.locks.moment(),
    probing: 'always',
    neighbours: [],
    syncBundles: async () => ({ lacking: [], failing: false, drifted: false }),
    ...options,
  };
  const work = specs.map((spec) => workFor(spec, { intent: run.intent }));
  return (await reconcileAll(run, work)).map(({ result }) => result);
}

export class Shop extends MemoryCluster {
  spec = SPEC;
  readonly hub = new MemoryCluster();

  constructor(settings: Partial<CertificateSpec> = {}) {
    super();
    this.set(settings);
    this.put('namespaces', { metadata: { name: 'shop' } });
    this.put('services', { metadata: SPEC.services[0] });
    const config = { service: SPEC.services[0] };
    for (const plural of TARGETS) {
      const body =
        plural === 'apiservices'
          ? { spec: config }
          : { webhooks: [{ name: 'a.shop.example', clientConfig: config, rules: RULES }] };
      this.put(plural, { metadata: { name: 'shop' }, ...body });
    }
  }

  set(settings: Partial<CertificateSpec>) {
    this.spec = { ...this.spec, ...settings };
  }

  /** `skew` is how far this run's clock is ahead of the cluster's. */
  async run({ gate, skew = 0, spec = this.spec, ...options }: RunOptions = {}): Promise<Result> {
    const { mode, focus } = options;
    const clock = { ...this.clock, now: () => this.now + skew };
    const hub = () => this.hub.api();
    const run = standInRun({ api: this.api(gate, skew), clock, mode, focus, hub });
    return (await runPlanner(run, [spec], options))[0]!;
  }

  /** Puts a ready pod behind the Service. It serves whatever the Secret holds, with no delay. */
  runPod() {
    const [labels, port] = [{ app: 'hook' }, 9443];
    const ports = [{ port: 443, targetPort: port }];
    this.edit('services', 'shop/hook', (service) => (service.spec = { selector: labels, ports }));
    this.put('pods', {
      metadata: { namespace: 'shop', name: 'hook-1', labels },
      spec: {
        containers: [{ volumeMounts: [{ name: 'cert', mountPath: '/certs' }] }],
        volumes: [{ name: 'cert', secret: { secretName: 'tls' } }],
      },
      status: { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] },
    });
    this.listeners.set(`shop/hook-1:${port}`, () => ({
      cert: this.leaf,
      key: this.secret()['tls.key'] ?? '',
    }));
    return this;
  }

  /** Puts this CA where `ORGANISATION` finds it. */
  issueFrom(ca: Pair, root = '') {
    const data = { 'tls.crt': encode(ca.cert), 'tls.key': encode(ca.key), 'ca.crt': encode(root) };
    this.hub.put('secrets', { metadata: { namespace: 'pki', name: 'ca' }, data });
    return this;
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
