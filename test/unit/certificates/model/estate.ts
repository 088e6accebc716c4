// One server with callers of every sort, other people's Secrets beside it, and the configurations,
// right and wrong, that someone might write for it. It judges callers without lib/pki.
import { createPrivateKey, type X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import type { CertificateSpec, TargetName } from '../../../../lib/certificates/plan/spec.js';
import { HOST, ORGANISATION, Shop, SPEC, TARGETS } from '../../../support/certificates.js';
import { decode, encode } from '../../../support/cluster/client.js';
import { makeCa, makeLeaf, type Pair } from '../../../support/pki.js';
import { parse, type Random, signed } from './scheduler.js';

export interface Caller {
  readonly plural: string;
  readonly target: TargetName;
  readonly host: string;
  /** Its place among the webhooks of its object. */
  readonly index?: number;
}

const SECOND_SERVICE = { namespace: 'shop', name: 'second' };
const [URL_HOST, ADDRESS] = ['hook.example.test', '127.0.0.9'];
const HOSTS = [HOST, 'second.shop.svc', URL_HOST, ADDRESS, 'hook.shop'];
const [VALIDATING, MUTATING, API_SERVICES] = TARGETS as [string, string, string];

const webhook = (name: string, host: string, index = 0): Caller => ({
  plural: VALIDATING,
  target: { kind: 'ValidatingWebhookConfiguration', name },
  host,
  index,
});
const USUAL: Caller[] = [
  webhook('shop', HOST),
  {
    plural: MUTATING,
    target: { kind: 'MutatingWebhookConfiguration', name: 'shop' },
    host: HOST,
    index: 0,
  },
  { plural: API_SERVICES, target: { kind: 'APIService', name: 'shop' }, host: HOST },
];
const OPTIONAL: Caller[] = [
  webhook('shop', URL_HOST, 1),
  webhook('second', 'second.shop.svc'),
  webhook('by-address', ADDRESS),
  { plural: 'providers', target: { kind: 'Provider', name: 'shop' }, host: 'hook.shop' },
];
const BYSTANDER = webhook('bystander', 'bystander.shop.svc');

const tls = ({ cert, key }: Pair) => ({ 'tls.crt': cert, 'tls.key': key });

/** Made once, since keys are slow to make. */
export async function makeMaterial() {
  const [root, other, organisation] = await Promise.all([
    makeCa({ days: [-400, 9000] }),
    makeCa({ subject: 'CN=other', days: [-1, 36500] }),
    makeCa({ subject: 'CN=organisation', days: [-1, 36500] }),
  ]);
  const intermediate = await makeCa({ subject: 'CN=intermediate', names: [HOST] }, root);
  const ageing = { names: HOSTS, days: [-300, 65] } as const;
  const [leaf, deep, selfSigned, bystander] = await Promise.all([
    makeLeaf(root, ageing),
    makeLeaf(intermediate, ageing),
    makeCa({ subject: 'CN=itself', ...ageing }),
    makeLeaf(other, { names: [BYSTANDER.host], days: [-1, 36500] }),
  ]);
  const chained = { ...tls(deep), 'tls.crt': deep.cert + intermediate.cert };
  return {
    organisation,
    installs: [
      { secret: undefined, trusted: '' },
      { secret: { ...tls(leaf), 'ca.crt': root.cert }, trusted: root.cert },
      { secret: { ...tls(leaf), 'ca.crt': root.cert, 'ca.key': root.key }, trusted: root.cert },
      { secret: tls(leaf), trusted: root.cert },
      {
        secret: { ...chained, 'ca.crt': intermediate.cert, 'ca.key': intermediate.key },
        trusted: root.cert,
      },
      { secret: { ...tls(selfSigned), 'ca.crt': selfSigned.cert }, trusted: selfSigned.cert },
    ],
    others: {
      bystander: { ...tls(bystander), 'ca.crt': other.cert },
      'mesh-ca': tls(await makeCa({ subject: 'CN=mesh', names: [HOST], days: [-1, 36500] }, other)),
      'root-ca': tls(root),
    },
  };
}
export type Material = Awaited<ReturnType<typeof makeMaterial>>;

const loadable = new Map<string, boolean>();

export class Estate extends Shop {
  readonly callers: Caller[];

  constructor(
    readonly material: Material,
    readonly random: Random,
  ) {
    super();
    const { secret, trusted } = random.pick(material.installs);
    this.callers = [...USUAL, ...OPTIONAL.filter(() => random.chance(0.4))];
    this.put('customresourcedefinitions', {
      metadata: { name: 'providers.externaldata.gatekeeper.sh' },
      spec: {},
    });
    for (const name of ['second', 'bystander'])
      this.put('services', { metadata: { namespace: 'shop', name } });
    for (const caller of this.callers) this.setBundle(caller, trusted);
    if (secret) this.setSecret(secret);
    for (const [name, data] of Object.entries(material.others)) this.setSecret(data, name);
    this.issueFrom(material.organisation);
    this.setBundle(BYSTANDER, material.others.bystander['ca.crt']);
  }

  /** It names every caller. */
  get rightSpec(): CertificateSpec {
    return {
      ...SPEC,
      services: [...SPEC.services, SECOND_SERVICE],
      dnsNames: [URL_HOST],
      ipAddresses: [ADDRESS],
      targets: this.callers.map(({ target }) => target),
    };
  }

  drawSpec(): CertificateSpec {
    const { chance, pick } = this.random;
    const secret = (name: string) => ({ secret: { namespace: 'shop', name }, awaitInstall: true });
    const mistakes: Partial<CertificateSpec>[] = [
      { services: [{ namespace: 'shop', name: 'hok' }], awaitInstall: true },
      {
        services: [{ namespace: 'shop', name: 'bystander' }],
        awaitInstall: true,
        dnsNames: [],
        targets: [],
      },
      { services: [SECOND_SERVICE], awaitInstall: true },
      secret(pick(Object.keys(this.material.others))),
      { targets: this.callers.filter(() => chance(0.5)).map(({ target }) => target) },
      { targets: [{ kind: 'APIService', name: 'shpo' }] },
      { targets: [...USUAL, BYSTANDER].map(({ target }) => target) },
      { dnsNames: [], ipAddresses: [] },
      {
        keys: pick([
          { cert: 'tls.cert' },
          { key: 'tls.ky' },
          { ca: 'ca.key' },
          { cert: 'ca.crt', ca: 'tls.crt' },
        ]),
      },
      { ca: { ...SPEC.ca, nameConstraints: true } },
      { issuer: ORGANISATION },
      { algorithm: pick(['ecdsa-p256', 'ecdsa-p384'] as const) },
    ];
    const base = chance(0.6) ? this.rightSpec : SPEC;
    // Before there is a leaf, nothing in the cluster can contradict a configuration.
    if (!this.leaf) return base;
    return {
      ...base,
      ...(chance(0.6) && pick(mistakes)),
      ...(chance(0.2) && pick(mistakes.slice(4))),
    };
  }

  bundleOf({ plural, target, index }: Caller): string {
    const object = this.get(plural, target.name);
    return decode(
      (index === undefined ? object.spec : object.webhooks[index].clientConfig).caBundle,
    );
  }

  setBundle({ plural, target, host, index }: Caller, pem: string) {
    const [name, namespace, svc] = host.split('.');
    const address = svc === 'svc' ? { service: { namespace, name } } : { url: `https://${host}/` };
    const config = { ...address, caBundle: encode(pem) };
    const object = this.get(plural, target.name) ?? { metadata: { name: target.name } };
    if (index === undefined) object.spec = config;
    else (object.webhooks ??= [])[index] = { name: `${index}.shop.example`, clientConfig: config };
    this.put(plural, object);
  }

  /** What must never change, as text. */
  get foreign(): string {
    const names = Object.keys(this.material.others);
    return JSON.stringify([names.map((name) => this.secret(name)), this.bundleOf(BYSTANDER)]);
  }

  /** What a new pod would serve. Empty if it could not load the Secret. */
  get served(): string {
    const { 'tls.crt': cert = '', 'tls.key': key = '' } = this.secret();
    if (!cert || !key) return '';
    if (loadable.size > 5000) loadable.clear();
    if (!loadable.has(cert + key))
      loadable.set(cert + key, parse(cert)[0]!.checkPrivateKey(createPrivateKey(key)));
    return loadable.get(cert + key) ? cert : '';
  }

  covers(chain: string, { host }: Caller): boolean {
    const [leaf] = parse(chain);
    return Boolean(isIP(host) ? leaf?.checkIP(host) : leaf?.checkHost(host, { subject: 'never' }));
  }

  /** Whether this caller's calls succeed at a pod that serves this chain. */
  accepts(caller: Caller, chain: string, roots = parse(this.bundleOf(caller))): boolean {
    const inDate = ({ validFrom, validTo }: X509Certificate) =>
      Date.parse(validFrom) <= this.now && this.now < Date.parse(validTo);
    const leadsToRoot = ([first, ...rest]: X509Certificate[]): boolean =>
      first !== undefined &&
      inDate(first) &&
      (roots.some((root) => inDate(root) && signed(first, root)) ||
        (rest[0] !== undefined && signed(first, rest[0]) && leadsToRoot(rest)));
    return this.covers(chain, caller) && leadsToRoot(parse(chain));
  }
}
